/*
 * lonely WAY MS ROUNDS [FILE]: waits for something that no thread does, once in each second, and
 * prints the seconds of each wait. `disk` and `fault` take as long as the disk does.
 */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>

#include "actor.h"

#define BLOCK 4096

static int ms, silent, timer, epoll, file;
static char *mapped;
static timer_t alarm_timer;
static sigset_t alarm_signal;

static struct itimerspec once(void)
{
	return (struct itimerspec){ .it_value = { ms / 1000, ms % 1000 * MS } };
}

static void in_sleep(void)
{
	usleep(ms * 1000);
}

static void arm_timerfd(void)
{
	struct itimerspec time = once();

	CHECK(timerfd_settime(timer, 0, &time, NULL));
}

static void on_timerfd(void)
{
	arm_timerfd();
	CHECK(read(timer, &(uint64_t){ 0 }, sizeof(uint64_t)));
}

static void in_epoll_on_timerfd(void)
{
	arm_timerfd();
	CHECK(epoll_wait(epoll, &(struct epoll_event){}, 1, -1));
}

static void for_alarm(void)
{
	struct itimerspec time = once();

	CHECK(timer_settime(alarm_timer, 0, &time, NULL));
	CHECK(sigwaitinfo(&alarm_signal, NULL));
}

static void on_condition(void)
{
	static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
	static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
	int64_t end_ns = now_ns(CLOCK_REALTIME) + ms * MS;

	pthread_mutex_lock(&mutex);
	pthread_cond_timedwait(&never, &mutex,
			       &(struct timespec){ end_ns / (1000 * MS), end_ns % (1000 * MS) });
	pthread_mutex_unlock(&mutex);
}

static void in_poll(void)
{
	CHECK(write(silent, "?", 1));
	CHECK(poll(&(struct pollfd){ .fd = silent, .events = POLLIN }, 1, ms));
}

static void in_recv(void)
{
	struct timeval timeout = { ms / 1000, ms % 1000 * 1000 };

	CHECK(setsockopt(silent, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout)));
	CHECK(write(silent, "?", 1));
	recv(silent, &(char){ 0 }, 1, 0);
}

static void for_disk(void)
{
	static _Alignas(BLOCK) char block[BLOCK];

	CHECK(pread(file, block, BLOCK, 0));
}

static void in_fault(void)
{
	CHECK(madvise(mapped, BLOCK, MADV_DONTNEED));
	posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED);
	(void)*(volatile char *)mapped;
}

static const struct way {
	const char *name;
	void (*wait)(void);
} ways[] = {
	{ "sleep", in_sleep },	{ "timerfd", on_timerfd },     { "epoll", in_epoll_on_timerfd },
	{ "alarm", for_alarm }, { "condition", on_condition }, { "poll", in_poll },
	{ "recv", in_recv },	{ "disk", for_disk },	       { "fault", in_fault },
};

FRAME void serve_request(const struct way *way)
{
	way->wait();
}

static void set_up(const char *path)
{
	silent = tcp_socket();
	connect_pair(silent, tcp_socket(), "127.0.0.1");
	timer = CHECK(timerfd_create(CLOCK_MONOTONIC, 0));
	epoll = CHECK(epoll_create1(0));
	CHECK(epoll_ctl(epoll, EPOLL_CTL_ADD, timer, &(struct epoll_event){ .events = EPOLLIN }));
	sigaddset(&alarm_signal, SIGALRM);
	CHECK(sigprocmask(SIG_BLOCK, &alarm_signal, NULL));
	CHECK(timer_create(CLOCK_MONOTONIC, NULL, &alarm_timer));
	if (!path)
		return;
	file = CHECK(open(path, O_RDONLY | O_DIRECT));
	mapped = mmap(NULL, BLOCK, PROT_READ, MAP_SHARED, file, 0);
	CHECK(madvise(mapped, BLOCK, MADV_RANDOM));
}

int main(int argc, char **argv)
{
	const struct way *way = NULL;

	for (size_t i = 0; argc >= 4 && i < LENGTH(ways); i++)
		if (strcmp(argv[1], ways[i].name) == 0)
			way = &ways[i];
	if (!way)
		errx(2, "usage: lonely WAY MS ROUNDS [FILE]");
	ms = (int)strtol(argv[2], NULL, 10);
	set_up(argv[4]);
	name_thread("victim");
	wait_for_cue();

	for (long rounds = strtol(argv[3], NULL, 10); rounds > 0; rounds--) {
		/* Like waits that ended in one window would be one stall. */
		usleep(1050000 - now_ns(CLOCK_REALTIME) / 1000 % 1000000);

		int64_t start_ns = now_ns(CLOCK_MONOTONIC);

		serve_request(way);
		dprintf(STDOUT_FILENO, "%f\n", (now_ns(CLOCK_MONOTONIC) - start_ns) / 1e9);
	}
	for (;;)
		pause();
}
