/*
 * A price service: prices PORT UPSTREAM_PORT.
 *
 *   get ITEM     reads a price, under the table's read lock
 *   reload MS    holds the write lock for that long
 *   quote MS     asks the upstream, which takes that long
 */
#include "service.h"

#define WORKERS 8
#define ITEMS 1024

static pthread_rwlock_t table_lock = PTHREAD_RWLOCK_INITIALIZER;
static int table[ITEMS];
static struct sockaddr_in upstream_address;

FRAME int get_price(struct request *request)
{
	pthread_rwlock_rdlock(&table_lock);
	int price = table[request->number % ITEMS];

	pthread_rwlock_unlock(&table_lock);
	return price;
}

FRAME void download_prices(unsigned int ms)
{
	usleep(ms * 1000);
	for (int item = 0; item < ITEMS; item++)
		table[item]++;
}

FRAME int reload_prices(struct request *request)
{
	pthread_rwlock_wrlock(&table_lock);
	say_started(request);
	download_prices(request->number);
	pthread_rwlock_unlock(&table_lock);
	return 0;
}

FRAME int fetch_quote(struct request *request)
{
	static __thread int upstream = -1;
	char reply[64] = "";

	if (upstream < 0) {
		upstream = socket(AF_INET, SOCK_STREAM, 0);
		if (upstream < 0 || connect(upstream, (struct sockaddr *)&upstream_address,
					    sizeof(upstream_address)))
			err(1, "connecting to the upstream");
	}
	dprintf(upstream, "%u\n", request->number);
	if (read(upstream, reply, sizeof(reply) - 1) <= 0)
		errx(1, "the upstream has gone");
	return (int)strtol(reply, NULL, 10);
}

static const struct command commands[] = {
	{ "get", get_price },
	{ "reload", reload_prices },
	{ "quote", fetch_quote },
	{},
};

int main(int argc, char **argv)
{
	if (argc != 3)
		errx(2, "usage: prices PORT UPSTREAM_PORT");
	upstream_address = loopback(argv[2]);
	run_service(argv[1], WORKERS, commands);
}
