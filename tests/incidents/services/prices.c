/*
 * A price service: prices PORT UPSTREAM_PORT. One thread accepts connections, and a worker from a
 * pool serves each until it closes. A request is a line, and its reply says when it began and
 * ended.
 *
 *   get ITEM     reads a price, under the table's read lock
 *   reload MS    holds the write lock for that long, and says "started" once it has it
 *   quote MS     asks the upstream, which takes that long
 */
#include <arpa/inet.h>
#include <err.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define WORKERS 8
#define BACKLOG 64
#define ITEMS 1024
/* The tests look for these functions in stacks. */
#define NAMED __attribute__((noinline))

static struct {
	pthread_mutex_t mutex;
	pthread_cond_t filled;
	int fds[BACKLOG];
	unsigned int head, tail;
} queue = { .mutex = PTHREAD_MUTEX_INITIALIZER, .filled = PTHREAD_COND_INITIALIZER };

static pthread_rwlock_t table_lock = PTHREAD_RWLOCK_INITIALIZER;
static int table[ITEMS];
static int upstream_port;

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_REALTIME, &time);
	return time.tv_sec + time.tv_nsec / 1e9;
}

static struct sockaddr_in loopback(int port)
{
	return (struct sockaddr_in){ .sin_family = AF_INET,
				     .sin_port = htons(port),
				     .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
}

static NAMED int get_price(unsigned int item)
{
	pthread_rwlock_rdlock(&table_lock);
	int price = table[item % ITEMS];

	pthread_rwlock_unlock(&table_lock);
	return price;
}

static NAMED int reload_prices(int client, unsigned int ms)
{
	pthread_rwlock_wrlock(&table_lock);
	dprintf(client, "started\n");
	usleep(ms * 1000);
	for (int item = 0; item < ITEMS; item++)
		table[item]++;
	pthread_rwlock_unlock(&table_lock);
	return ITEMS;
}

static NAMED int fetch_quote(int upstream, unsigned int ms)
{
	char reply[64] = "";

	dprintf(upstream, "%u\n", ms);
	if (read(upstream, reply, sizeof(reply) - 1) <= 0)
		errx(1, "the upstream has gone");
	return (int)strtol(reply, NULL, 10);
}

static void serve(int fd, int upstream)
{
	FILE *client = fdopen(fd, "r");
	char line[64];

	if (!client)
		err(1, "fdopen");
	while (fgets(line, sizeof(line), client)) {
		unsigned int number = strtoul(line + strcspn(line, " "), NULL, 10);
		double start = now();
		int result;

		if (!strncmp(line, "get ", 4))
			result = get_price(number);
		else if (!strncmp(line, "reload ", 7))
			result = reload_prices(fd, number);
		else if (!strncmp(line, "quote ", 6))
			result = fetch_quote(upstream, number);
		else
			break;
		dprintf(fd, "%f %f %d\n", start, now(), result);
	}
	fclose(client);
}

static NAMED int next_connection(void)
{
	pthread_mutex_lock(&queue.mutex);
	while (queue.head == queue.tail)
		pthread_cond_wait(&queue.filled, &queue.mutex);
	int fd = queue.fds[queue.head++ % BACKLOG];

	pthread_mutex_unlock(&queue.mutex);
	return fd;
}

static void *worker(void *unused)
{
	struct sockaddr_in address = loopback(upstream_port);
	int upstream = socket(AF_INET, SOCK_STREAM, 0);

	if (upstream < 0 || connect(upstream, (struct sockaddr *)&address, sizeof(address)))
		err(1, "connecting to the upstream");
	pthread_setname_np(pthread_self(), "worker");
	for (;;)
		serve(next_connection(), upstream);
	return unused;
}

static void enqueue(int fd)
{
	pthread_mutex_lock(&queue.mutex);
	if (queue.tail - queue.head < BACKLOG)
		queue.fds[queue.tail++ % BACKLOG] = fd;
	else
		close(fd);
	pthread_mutex_unlock(&queue.mutex);
	pthread_cond_signal(&queue.filled);
}

int main(int argc, char **argv)
{
	if (argc != 3)
		errx(2, "usage: prices PORT UPSTREAM_PORT");
	struct sockaddr_in address = loopback((int)strtol(argv[1], NULL, 10));
	int listener = socket(AF_INET, SOCK_STREAM, 0);
	pthread_t thread;

	upstream_port = (int)strtol(argv[2], NULL, 10);
	signal(SIGPIPE, SIG_IGN);
	if (listener < 0 || bind(listener, (struct sockaddr *)&address, sizeof(address)) ||
	    listen(listener, BACKLOG))
		err(1, "listening");
	for (int i = 0; i < WORKERS; i++)
		if (pthread_create(&thread, NULL, worker, NULL))
			errx(1, "cannot start a worker");
	for (;;) {
		int fd = accept(listener, NULL, NULL);

		if (fd >= 0)
			enqueue(fd);
	}
}
