/*
 * chain sleep|compute|splice|input MS LINK...: the thread `victim` waits through the first link for
 * `hop1`, which waits through the second for `hop2`, and so on. The last spends MS in slow_work(),
 * or with `input` waits there for another line. Then each releases the one before it.
 *
 * The victim prints the seconds that it waited, and the port at the far end of its link, or 0.
 */
#include <linux/futex.h>
#include <sys/syscall.h>

#include "links.h"

#define MAX_LINKS 8

static struct {
	atomic_int ready, waiting;
	struct link links[MAX_LINKS];
} * shared;

static const struct kind *chain[MAX_LINKS];
static int n_links;
static const char *work;
static long work_ms;

/* Holds the pipe's mutex until the socket's timeout. */
static void splice_nothing(int pipe)
{
	struct timeval timeout = { work_ms / 1000, work_ms % 1000 * 1000 };
	struct link silent;

	open_unix(&silent);
	CHECK(setsockopt(silent.near, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout)));
	splice(silent.near, NULL, pipe, NULL, 1, 0);
}

FRAME void slow_work(struct link *link)
{
	if (strcmp(work, "compute") == 0)
		spin_for(work_ms * MS);
	else if (strcmp(work, "splice") == 0)
		splice_nothing(link->far);
	else if (strcmp(work, "input") == 0)
		read_byte(STDIN_FILENO);
	else
		usleep(work_ms * 1000);
}

static void await(atomic_int *counter, int value)
{
	for (int seen; (seen = *counter) < value;)
		syscall(SYS_futex, counter, FUTEX_WAIT, seen, NULL);
}

static void advance(atomic_int *counter)
{
	++*counter;
	syscall(SYS_futex, counter, FUTEX_WAKE, MAX_LINKS + 1);
}

FRAME void serve_request(void)
{
	chain[0]->wait(&shared->links[0]);
}

FRAME void relay(long place)
{
	chain[place]->wait(&shared->links[place]);
}

static void *be_hop(void *argument);

static void start_hop_after(long place)
{
	if (chain[place]->open)
		chain[place]->open(&shared->links[place]);
	if (chain[place]->joins_threads)
		start_thread(be_hop, (void *)(place + 1));
	else if (CHECK(fork()) == 0)
		be_hop((void *)(place + 1));
}

/* The waits begin from the far end, and the work last, so that each wait covers all of it. */
static void *be_hop(void *argument)
{
	long place = (long)argument;
	const struct kind *kind = chain[place - 1];
	struct link *link = &shared->links[place - 1];
	char name[32];

	snprintf(name, sizeof(name), "hop%ld", place);
	name_thread(name);
	if (place < n_links)
		start_hop_after(place);
	if (kind->take)
		kind->take(link);
	advance(&shared->ready);
	if (place < n_links) {
		await(&shared->waiting, n_links - (int)place);
		advance(&shared->waiting);
		relay(place);
	} else {
		await(&shared->waiting, n_links + 1);
		slow_work(link);
	}
	kind->release(link);
	for (;;)
		pause();
	return NULL;
}

static int far_port(void)
{
	struct sockaddr_in address = {};

	getpeername(shared->links[0].near, (struct sockaddr *)&address,
		    &(socklen_t){ sizeof(address) });
	return address.sin_family == AF_INET ? ntohs(address.sin_port) : 0;
}

static const struct kind *find_kind(const char *name)
{
	for (size_t i = 0; i < LENGTH(kinds); i++)
		if (strcmp(kinds[i].name, name) == 0)
			return &kinds[i];
	errx(2, "no such link: %s", name);
}

int main(int argc, char **argv)
{
	if (argc < 4 || argc - 3 > MAX_LINKS)
		errx(2, "usage: chain sleep|compute|splice|input MS LINK...");
	work = argv[1];
	work_ms = strtol(argv[2], NULL, 10);
	n_links = argc - 3;
	for (int i = 0; i < n_links; i++)
		chain[i] = find_kind(argv[3 + i]);
	/* Zeroes are how glibc's locks begin. Only the threads of one process share one. */
	shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		      0);

	name_thread("victim");
	start_hop_after(0);
	await(&shared->ready, n_links);
	wait_for_cue();
	advance(&shared->waiting);
	await(&shared->waiting, n_links);
	advance(&shared->waiting);

	int64_t start_ns = now_ns(CLOCK_MONOTONIC);

	serve_request();
	dprintf(STDOUT_FILENO, "%f %d\n", (now_ns(CLOCK_MONOTONIC) - start_ns) / 1e9, far_port());
	for (;;)
		pause();
}
