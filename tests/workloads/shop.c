/*
 * shop [pricedb]: a small service with a planted stall, until it is killed.
 *
 * Its workers take a lock for a moment to look up a price. Every few seconds reload_prices() holds
 * that lock for the whole of its work, and they all stand still in look_up_price(). With an
 * argument, it spends that time waiting for another process, the database, which does the work.
 */
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "workload.h"

#define WORKERS 3
#define MS INT64_C(1000000)

static pthread_mutex_t prices = PTHREAD_MUTEX_INITIALIZER;
static int database = -1;

FRAME void parse_request(void)
{
	burn_for(MS / 2);
}

FRAME void look_up_price(void)
{
	pthread_mutex_lock(&prices);
	burn(10000);
	pthread_mutex_unlock(&prices);
}

FRAME void render_page(void)
{
	burn_for(2 * MS);
}

FRAME void *serve_requests(void *unused)
{
	pthread_setname_np(pthread_self(), "worker");
	for (;;) {
		usleep(30000);
		parse_request();
		look_up_price();
		render_page();
	}
	return unused;
}

FRAME void scan_price_table(void)
{
	burn_for(300 * MS);
}

FRAME void answer_queries(int client)
{
	char query;

	pthread_setname_np(pthread_self(), "pricedb");
	while (read(client, &query, 1) == 1) {
		scan_price_table();
		if (write(client, "!", 1) != 1)
			break;
	}
}

static void start_database(void)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) < 0)
		_exit(1);
	signal(SIGCHLD, SIG_IGN);
	if (fork() == 0) {
		close(ends[0]);
		answer_queries(ends[1]);
		_exit(0);
	}
	close(ends[1]);
	database = ends[0];
}

FRAME void query_database(void)
{
	char reply;

	if (write(database, "?", 1) != 1 || read(database, &reply, 1) != 1)
		_exit(1);
}

FRAME void reload_prices(void)
{
	pthread_mutex_lock(&prices);
	if (database >= 0)
		query_database();
	else
		scan_price_table();
	pthread_mutex_unlock(&prices);
}

FRAME void *keep_prices_fresh(void *unused)
{
	pthread_setname_np(pthread_self(), "reloader");
	for (;;) {
		sleep(3);
		reload_prices();
	}
	return unused;
}

int main(int argc, char **argv)
{
	pthread_t thread;

	if (argc > 1 && strcmp(argv[1], "pricedb") == 0)
		start_database();
	for (int i = 0; i < WORKERS; i++)
		if (pthread_create(&thread, NULL, serve_requests, NULL) != 0)
			return 1;
	if (pthread_create(&thread, NULL, keep_prices_fresh, NULL) != 0)
		return 1;
	return pthread_join(thread, NULL);
}
