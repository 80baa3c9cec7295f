/*
 * shop: a small service with a planted stall, until it is killed.
 *
 * Its workers take a lock for a moment to look up a price. Every few seconds reload_prices() holds
 * that lock for the whole of its work, and they all stand still in look_up_price().
 */
#include <pthread.h>
#include <unistd.h>

#include "workload.h"

#define WORKERS 3
#define MS INT64_C(1000000)

static pthread_mutex_t prices = PTHREAD_MUTEX_INITIALIZER;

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

FRAME void reload_prices(void)
{
	pthread_mutex_lock(&prices);
	burn_for(300 * MS);
	pthread_mutex_unlock(&prices);
}

int main(void)
{
	pthread_t worker;

	for (int i = 0; i < WORKERS; i++)
		if (pthread_create(&worker, NULL, serve_requests, NULL) != 0)
			return 1;
	for (;;) {
		sleep(3);
		reload_prices();
	}
}
