/* every_wait FILE: waits once for each common reason, and then for ever. */
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int ends[2];

static void *wait_for_main(void *unused)
{
	char byte;

	pthread_mutex_lock(&lock);
	poll(&(struct pollfd){ ends[0], POLLIN, 0 }, 1, 5);
	return read(ends[0], &byte, 1) == 1 ? unused : NULL;
}

int main(int argc, char **argv)
{
	pthread_t thread;
	int fd = open(argv[argc - 1], O_WRONLY | O_CREAT, 0600);

	if (pipe(ends) < 0 || write(fd, "", 1) < 0 || fsync(fd) < 0)
		return 1;
	pthread_mutex_lock(&lock);
	pthread_create(&thread, NULL, wait_for_main, NULL);
	/* Long enough to use up a small quota. */
	for (volatile int i = 0; i < 5000000; i++)
		;
	usleep(200000);
	pthread_mutex_unlock(&lock);
	usleep(50000);
	if (write(ends[1], "", 1) < 0)
		return 1;
	pthread_join(thread, NULL);
	return pause();
}
