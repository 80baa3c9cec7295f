/*
 * traced [LIBRARY]
 * Does what otel/traced does, and publishes its spans as OpenTelemetry's thread context. With
 * `flood` for a line, it instead serves a request every millisecond for ever.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

#include "tests/cluster/context_library.h"

#define NAMED __attribute__((noinline))

struct request {
	const char *name;
	void (*work)(void);
	struct context_record record;
};

static void (*attach)(struct context_record *record);
static pthread_mutex_t prices = PTHREAD_MUTEX_INITIALIZER;
static volatile int n_calls;

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec + time.tv_nsec / 1e9;
}

static NAMED void burn(double seconds)
{
	for (double start = now(); now() - start < seconds;)
		;
}

static NAMED void cart(void)
{
	burn(0.5);
	n_calls++;
}

static NAMED void search(void)
{
	burn(0.5);
	n_calls--;
}

static NAMED void after_the_span(void)
{
	burn(0.1);
	n_calls++;
}

static void begin_span(struct context_record *record)
{
	*record = (struct context_record){};
	if (getrandom(record, sizeof(record->trace_id) + sizeof(record->span_id), 0) > 0)
		record->valid = 1;
	attach(record);
}

static NAMED void *serve(void *data)
{
	struct request *request = data;

	begin_span(&request->record);
	request->work();
	pthread_mutex_lock(&prices);
	pthread_mutex_unlock(&prices);
	request->record.valid = 0;
	after_the_span();
	return NULL;
}

static void print_id(const uint8_t *bytes, size_t size_bytes)
{
	putchar(' ');
	for (size_t i = 0; i < size_bytes; i++)
		printf("%02x", bytes[i]);
}

static NAMED void serve_two(void)
{
	struct request requests[] = { { "cart", .work = cart }, { "search", .work = search } };
	pthread_t threads[2];

	pthread_mutex_lock(&prices);
	for (int i = 0; i < 2; i++)
		pthread_create(&threads[i], NULL, serve, &requests[i]);
	usleep(1300000);
	pthread_mutex_unlock(&prices);
	for (int i = 0; i < 2; i++) {
		pthread_join(threads[i], NULL);
		fputs(requests[i].name, stdout);
		print_id(requests[i].record.trace_id, sizeof(requests[i].record.trace_id));
		print_id(requests[i].record.span_id, sizeof(requests[i].record.span_id));
		putchar('\n');
	}
}

static NAMED void flood(void)
{
	for (struct context_record record;; attach(NULL)) {
		begin_span(&record);
		burn(0.001);
	}
}

int main(int argc, char **argv)
{
	char line[16];

	attach = dlsym(argc > 1 ? dlopen(argv[1], RTLD_NOW) : RTLD_DEFAULT, "context_attach");
	setlinebuf(stdout);
	puts("ready");
	while (fgets(line, sizeof(line), stdin))
		strcmp(line, "flood\n") == 0 ? flood() : serve_two();
	return 0;
}
