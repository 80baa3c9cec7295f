/*
 * waits MODE DIRECTORY: waits in one way, in the function wait_for_MODE(), until it is killed.
 *
 * Some ways need a partner. That is a child process, so that a test can move it to another cgroup.
 * Once it is set up, the program prints the partner's pid, or 0.
 */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "workload.h"

#define PAUSE_US 40000
#define FILE_BYTES (32 << 20)

static struct {
	pthread_mutex_t mutex;
	pthread_cond_t condition;
	int turn; /* raised by the partner each time that it has taken the lock */
} * shared;

static int sockets[2], file_fd, epoll_fd;
static char *file_memory;
static char block[FILE_BYTES];

static void next_turn(void)
{
	int turn = __atomic_load_n(&shared->turn, __ATOMIC_ACQUIRE);

	while (__atomic_load_n(&shared->turn, __ATOMIC_ACQUIRE) == turn)
		usleep(50);
}

/* The partner lets go for long enough that the waiter gets the lock, and then takes it back. */
static void hold(void)
{
	__atomic_fetch_add(&shared->turn, 1, __ATOMIC_RELEASE);
	usleep(4 * PAUSE_US);
}

static void partner_mutex(void)
{
	pthread_mutex_lock(&shared->mutex);
	hold();
	pthread_mutex_unlock(&shared->mutex);
	usleep(1000);
}

FRAME void wait_for_mutex(void)
{
	pthread_mutex_lock(&shared->mutex);
	pthread_mutex_unlock(&shared->mutex);
	next_turn();
}

static void partner_flock(void)
{
	int fd = open("file", O_RDONLY);

	flock(fd, LOCK_EX);
	hold();
	close(fd);
	usleep(1000);
}

FRAME void wait_for_flock(void)
{
	flock(file_fd, LOCK_EX);
	flock(file_fd, LOCK_UN);
	next_turn();
}

/* A buffered write holds the inode's lock, which is a sleeping lock of the kernel's. */
static void partner_inode(void)
{
	if (pwrite(file_fd, block, FILE_BYTES, 0) != FILE_BYTES)
		exit(1);
	usleep(100);
}

FRAME void wait_for_inode(void)
{
	lseek(file_fd, 0, SEEK_DATA);
}

static void partner_condition(void)
{
	usleep(PAUSE_US);
	pthread_cond_signal(&shared->condition);
}

FRAME void wait_for_condition(void)
{
	pthread_mutex_lock(&shared->mutex);
	pthread_cond_wait(&shared->condition, &shared->mutex);
	pthread_mutex_unlock(&shared->mutex);
}

static void partner_socket(void)
{
	usleep(PAUSE_US);
	if (write(sockets[1], "x", 1) != 1)
		exit(1);
}

FRAME void wait_for_socket(void)
{
	if (read(sockets[0], block, 1) != 1)
		exit(1);
}

FRAME void wait_for_fsync(void)
{
	if (pwrite(file_fd, block, FILE_BYTES, 0) != FILE_BYTES || fsync(file_fd) < 0)
		exit(1);
}

FRAME void wait_for_faults(void)
{
	madvise(file_memory, FILE_BYTES, MADV_DONTNEED);
	posix_fadvise(file_fd, 0, FILE_BYTES, POSIX_FADV_DONTNEED);
	for (size_t at = 0; at < FILE_BYTES; at += FILE_BYTES / 4)
		(void)*(volatile char *)&file_memory[at];
}

FRAME void wait_for_epoll(void)
{
	epoll_wait(epoll_fd, &(struct epoll_event){}, 1, PAUSE_US / 1000);
}

FRAME void wait_for_sleep(void)
{
	usleep(PAUSE_US);
}

static const struct mode {
	const char *name;
	void (*wait)(void);
	void (*partner)(void);
	size_t file_bytes;
} modes[] = {
	{ "mutex", wait_for_mutex, partner_mutex, 0 },
	{ "flock", wait_for_flock, partner_flock, 0 },
	{ "inode", wait_for_inode, partner_inode, FILE_BYTES },
	{ "condition", wait_for_condition, partner_condition, 0 },
	{ "socket", wait_for_socket, partner_socket, 0 },
	{ "fsync", wait_for_fsync, NULL, FILE_BYTES },
	{ "faults", wait_for_faults, NULL, FILE_BYTES },
	{ "epoll", wait_for_epoll, NULL, 0 },
	{ "sleep", wait_for_sleep, NULL, 0 },
};

static void set_up(const struct mode *mode)
{
	pthread_mutexattr_t mutex;
	pthread_condattr_t condition;

	shared = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	pthread_mutexattr_init(&mutex);
	pthread_mutexattr_setpshared(&mutex, PTHREAD_PROCESS_SHARED);
	pthread_mutex_init(&shared->mutex, &mutex);
	pthread_condattr_init(&condition);
	pthread_condattr_setpshared(&condition, PTHREAD_PROCESS_SHARED);
	pthread_cond_init(&shared->condition, &condition);

	socketpair(AF_UNIX, SOCK_STREAM, 0, sockets);
	epoll_fd = epoll_create1(0);

	memset(block, 'x', mode->file_bytes);
	file_fd = open("file", O_RDWR | O_CREAT, 0600);
	if (write(file_fd, block, mode->file_bytes) < 0 || fsync(file_fd) < 0)
		exit(1);
	file_memory = mmap(NULL, FILE_BYTES, PROT_READ, MAP_SHARED, file_fd, 0);
}

int main(int argc, char **argv)
{
	const struct mode *mode = NULL;

	for (size_t i = 0; argc == 3 && i < sizeof(modes) / sizeof(modes[0]); i++)
		if (strcmp(argv[1], modes[i].name) == 0)
			mode = &modes[i];
	if (!mode || chdir(argv[2]) < 0)
		return 2;
	set_up(mode);

	pid_t partner = mode->partner ? fork() : 0;

	while (mode->partner && !partner)
		mode->partner();
	printf("%d\n", partner);
	fflush(stdout);
	for (;;)
		mode->wait();
}
