/*
 * busy MODE [ARGUMENT...]: keeps the machine busy until it is killed.
 *
 *   bystanders       spins in user space, in system calls and on loopback TCP, on CPUs 0 and 1
 *   faults           touches new pages
 *   write FILE KB    writes that much straight to the disk, every 10 ms
 *   lock THREADS MS  has them hold a mutex for 100 µs and then work as long without it. After MS it
 *                    prints the seconds that they were blocked, and those that they spent locking.
 */
#include <fcntl.h>

#include "actor.h"

#define HOLD_NS 100000
#define MAX_THREADS 16

static void *spin_in_user_space(void *unused)
{
	for (;;)
		burn(100000);
	return unused;
}

static void *spin_in_the_kernel(void *unused)
{
	static char zeroes[1 << 16];
	int fd = CHECK(open("/dev/zero", O_RDONLY));

	for (;;)
		CHECK(read(fd, zeroes, sizeof(zeroes)));
	return unused;
}

/* It never blocks, and spends much of its time in softirqs of its own making. */
static void *spin_on_tcp(void *unused)
{
	int near = tcp_socket(), far = connect_pair(near, tcp_socket(), "127.0.0.1");

	for (;;) {
		CHECK(write(near, "?", 1));
		read_byte(far);
		CHECK(write(far, "!", 1));
		read_byte(near);
	}
	return unused;
}

static void stand_by(void)
{
	for (int cpu = 0; cpu < 2; cpu++) {
		cpu_set_t set;

		CPU_ZERO(&set);
		CPU_SET(cpu, &set);
		if (sched_setaffinity(0, sizeof(set), &set) < 0)
			continue;
		start_thread(spin_in_user_space, NULL);
		start_thread(spin_in_the_kernel, NULL);
		start_thread(spin_on_tcp, NULL);
	}
}

FRAME void touch_new_pages(void)
{
	size_t size = 1 << 20;
	char *pages = mmap(NULL, size, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	for (;;) {
		memset(pages, 1, size);
		CHECK(madvise(pages, size, MADV_DONTNEED));
	}
}

static void write_to_disk(const char *path, size_t size)
{
	int fd = CHECK(open(path, O_WRONLY | O_CREAT | O_DIRECT, 0600));
	char *block = mmap(NULL, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	for (;; usleep(10000))
		CHECK(pwrite(fd, block, size, 0));
}

static pthread_mutex_t hot = PTHREAD_MUTEX_INITIALIZER;
static int64_t end_ns;
static _Atomic int64_t blocked_ns, locking_ns;

FRAME void critical_section(void)
{
	spin_for(HOLD_NS);
}

FRAME void work_outside(void)
{
	spin_for(HOLD_NS);
}

/* What is left of the clock without the thread's time on a CPU and in the run queue. */
static int64_t blocked_clock_ns(void)
{
	char text[128] = "", *rest;
	int fd = CHECK(open("/proc/thread-self/schedstat", O_RDONLY));

	CHECK(read(fd, text, sizeof(text) - 1));
	close(fd);
	strtoll(text, &rest, 10);
	return now_ns(CLOCK_MONOTONIC) - now_ns(CLOCK_THREAD_CPUTIME_ID) - strtoll(rest, NULL, 10);
}

FRAME void *contend(void *unused)
{
	int64_t before_ns = blocked_clock_ns(), start_ns;

	while ((start_ns = now_ns(CLOCK_MONOTONIC)) < end_ns) {
		pthread_mutex_lock(&hot);
		locking_ns += now_ns(CLOCK_MONOTONIC) - start_ns;
		critical_section();
		pthread_mutex_unlock(&hot);
		work_outside();
	}
	blocked_ns += blocked_clock_ns() - before_ns;
	return unused;
}

static void share_a_lock(long n_threads, long ms)
{
	pthread_t threads[MAX_THREADS];

	if (n_threads > MAX_THREADS)
		errx(2, "at most %d threads", MAX_THREADS);
	end_ns = now_ns(CLOCK_MONOTONIC) + ms * MS;
	for (long i = 0; i < n_threads; i++)
		threads[i] = start_thread(contend, NULL);
	for (long i = 0; i < n_threads; i++)
		pthread_join(threads[i], NULL);
	dprintf(STDOUT_FILENO, "%f %f\n", blocked_ns / 1e9, locking_ns / 1e9);
}

int main(int argc, char **argv)
{
	const char *mode = argc > 1 ? argv[1] : "";

	name_thread(mode);
	wait_for_cue();
	if (strcmp(mode, "bystanders") == 0)
		stand_by();
	else if (strcmp(mode, "faults") == 0)
		touch_new_pages();
	else if (strcmp(mode, "write") == 0 && argc == 4)
		write_to_disk(argv[2], strtoul(argv[3], NULL, 10) << 10);
	else if (strcmp(mode, "lock") == 0 && argc == 4)
		share_a_lock(strtol(argv[2], NULL, 10), strtol(argv[3], NULL, 10));
	else
		errx(2, "usage: busy bystanders|faults|write FILE KB|lock THREADS MS");
	for (;;)
		pause();
}
