/*
 * A service whose requests hold each other up: ledger PORT WORKERS compute|sleep|disk FILE.
 * The third argument says how its slow work spends the time.
 *
 *   post US       takes the mutex, and computes under it for that long
 *   settle MS     does slow work under the mutex
 *   balance 0     takes the read lock
 *   rebuild MS    does slow work under the write lock
 *   query 0       borrows a connection from the pool that has a condition variable
 *   report MS     does slow work with such a connection
 *   notify 0      borrows one from the pool that has a semaphore
 *   campaign MS   does slow work with such a connection
 *   batch MS      does slow work with no lock
 *   poll MS       spins, and reports its first pause of that length
 *   tick MS       the same, but mostly sleeps
 *   hog 0         computes until a `poll` or a `tick` has found its pause
 */
#include <fcntl.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "service.h"

#define CONNECTIONS 3
#define LONGEST_SEARCH_SECONDS 3

static pthread_mutex_t entries = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t balances = PTHREAD_RWLOCK_INITIALIZER;
static struct {
	pthread_mutex_t mutex;
	pthread_cond_t returned;
	int free;
} pool = { PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, CONNECTIONS };
static sem_t mailers;
static atomic_int searches_ended;

static void (*slow_work)(double seconds);
static int journal;

FRAME void recompute_totals(double seconds)
{
	for (double end = now() + seconds; now() < end;)
		burn(20000);
}

FRAME void back_off(double seconds)
{
	usleep(seconds * 1e6);
}

FRAME void flush_journal(double seconds)
{
	static char block[256 << 10];

	for (double end = now() + seconds; now() < end;)
		if (pwrite(journal, block, sizeof(block), 0) < 0 || fdatasync(journal) < 0)
			err(1, "writing the journal");
}

FRAME int run_batch(struct request *request)
{
	say_started(request);
	slow_work(request->number / 1e3);
	return 0;
}

FRAME int post_entry(struct request *request)
{
	pthread_mutex_lock(&entries);
	request->end = now();
	while (now() < request->end + request->number / 1e6)
		burn(1000);
	pthread_mutex_unlock(&entries);
	return 0;
}

FRAME int settle(struct request *request)
{
	pthread_mutex_lock(&entries);
	run_batch(request);
	return pthread_mutex_unlock(&entries);
}

FRAME int read_balance(struct request *request)
{
	pthread_rwlock_rdlock(&balances);
	request->end = now();
	return pthread_rwlock_unlock(&balances);
}

FRAME int rebuild(struct request *request)
{
	pthread_rwlock_wrlock(&balances);
	run_batch(request);
	return pthread_rwlock_unlock(&balances);
}

FRAME void borrow_connection(void)
{
	pthread_mutex_lock(&pool.mutex);
	while (!pool.free)
		pthread_cond_wait(&pool.returned, &pool.mutex);
	pool.free--;
	pthread_mutex_unlock(&pool.mutex);
}

FRAME int return_connection(void)
{
	pthread_mutex_lock(&pool.mutex);
	pool.free++;
	pthread_cond_signal(&pool.returned);
	return pthread_mutex_unlock(&pool.mutex);
}

FRAME int run_query(struct request *request)
{
	borrow_connection();
	request->end = now();
	return return_connection();
}

FRAME int run_report(struct request *request)
{
	borrow_connection();
	run_batch(request);
	return return_connection();
}

FRAME int send_notice(struct request *request)
{
	sem_wait(&mailers);
	request->end = now();
	return sem_post(&mailers);
}

FRAME int run_campaign(struct request *request)
{
	sem_wait(&mailers);
	run_batch(request);
	return sem_post(&mailers);
}

/* If it finds no pause, the reply has no length. */
static int find_pause(struct request *request, bool sleeps)
{
	/* A search that spins is a slow turn itself, and must be no longer than an incident. */
	double give_up = now() + (sleeps ? LONGEST_SEARCH_SECONDS : 1);

	request->end = now();
	say_started(request);
	do {
		request->start = request->end;
		if (sleeps)
			usleep(2000);
		request->end = now();
	} while (request->end - request->start < request->number / 1e3 && request->end < give_up);
	searches_ended++;
	return 0;
}

FRAME int poll_market(struct request *request)
{
	return find_pause(request, false);
}

FRAME int send_heartbeats(struct request *request)
{
	return find_pause(request, true);
}

FRAME int compress_archive(struct request *request)
{
	int before = searches_ended;

	say_started(request);
	while (searches_ended == before && now() < request->start + LONGEST_SEARCH_SECONDS)
		burn(20000);
	return 0;
}

static const struct command commands[] = {
	{ "post", post_entry },
	{ "settle", settle },
	{ "balance", read_balance },
	{ "rebuild", rebuild },
	{ "query", run_query },
	{ "report", run_report },
	{ "notify", send_notice },
	{ "campaign", run_campaign },
	{ "batch", run_batch },
	{ "poll", poll_market },
	{ "tick", send_heartbeats },
	{ "hog", compress_archive },
	{},
};

int main(int argc, char **argv)
{
	if (argc != 5)
		errx(2, "usage: ledger PORT WORKERS compute|sleep|disk FILE");
	slow_work = strcmp(argv[3], "compute") == 0 ? recompute_totals :
		    strcmp(argv[3], "sleep") == 0   ? back_off :
						      flush_journal;
	journal = open(argv[4], O_WRONLY | O_CREAT, 0600);
	if (journal < 0)
		err(1, "%s", argv[4]);
	sem_init(&mailers, 0, CONNECTIONS);
	run_service(argv[1], strtol(argv[2], NULL, 10), commands);
}
