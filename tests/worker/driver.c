/*
 * Drives one struct worker for the tests and benchmarks, as the daemon does.
 *
 *	driver PROGRAM DEBUG_DIRECTORY DEBUGINFOD_URLS CALL_LIMIT_MS IDLE_LIMIT_MS
 *
 * Each line of input is a call in JSON, and gets one line of JSON back:
 *
 *	{"key": 1, "file": "/a/x", "root": "/a", "path": "/x", "offsets": [4096]}
 *
 * Without offsets it asks for the unwind table. SIGUSR1 cancels the worker.
 */
#include <cJSON.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>

#include "exporter/symbolize/symbolize.h"
#include "exporter/unwind/table_method.h"

static struct debug_sources sources;

static void add_frame(cJSON *frames, const struct frame *frame)
{
	cJSON *object = cJSON_CreateObject(), *lines = cJSON_AddArrayToObject(object, "lines");

	cJSON_AddItemToArray(frames, object);
	cJSON_AddStringToObject(object, "mapping", frame->mapping);
	cJSON_AddStringToObject(object, "build_id", frame->build_id);
	cJSON_AddNumberToObject(object, "offset", frame->offset);
	for (uint32_t i = 0; i < frame->n_lines; i++) {
		cJSON *line = cJSON_CreateArray();

		cJSON_AddItemToArray(lines, line);
		cJSON_AddItemToArray(line, cJSON_CreateString(frame->lines[i].function));
		cJSON_AddItemToArray(line, cJSON_CreateString(frame->lines[i].file));
		cJSON_AddItemToArray(line, cJSON_CreateNumber(frame->lines[i].line));
	}
}

static int symbolize(struct worker *worker, const struct worker_file *file, const cJSON *list,
		     cJSON *reply, struct error *err)
{
	g_autofree uint64_t *offsets = g_new(uint64_t, cJSON_GetArraySize(list));
	g_autofree struct frame **frames = g_new(struct frame *, cJSON_GetArraySize(list));
	cJSON *named = cJSON_AddArrayToObject(reply, "frames");
	const cJSON *offset;
	size_t count = 0;

	cJSON_ArrayForEach(offset, list)
		offsets[count++] = offset->valuedouble;

	int r = symbolize_request(worker, &sources, file, offsets, count, frames, err);

	for (size_t i = 0; r == 0 && i < count; i++) {
		add_frame(named, frames[i]);
		frame_unref(frames[i]);
	}
	return r;
}

static const char *text(const cJSON *call, const char *key)
{
	return cJSON_GetStringValue(cJSON_GetObjectItem(call, key)) ?: "";
}

static void answer(struct worker *worker, const cJSON *call, cJSON *reply)
{
	AUTO_CLOSE int fd = open(text(call, "file"), O_RDONLY);
	AUTO_CLOSE int root_fd = open(text(call, "root"), O_PATH);
	struct worker_file file = { cJSON_GetNumberValue(cJSON_GetObjectItem(call, "key")), fd,
				    root_fd, text(call, "path") };
	const cJSON *offsets = cJSON_GetObjectItem(call, "offsets");
	g_autoptr(GBytes) table = NULL;
	struct error err;

	if ((offsets ? symbolize(worker, &file, offsets, reply, &err) :
		       unwind_table_request(worker, &file, &table, &err)) < 0)
		cJSON_AddStringToObject(reply, "error", err.message);
	if (table)
		cJSON_AddNumberToObject(reply, "table_bytes", g_bytes_get_size(table));
}

static void *cancel_on_signal(void *worker)
{
	sigset_t blocked;

	pthread_sigmask(SIG_BLOCK, NULL, &blocked);
	sigwait(&blocked, &(int){ 0 });
	worker_cancel(worker);
	return NULL;
}

int main(int argc, char **argv)
{
	g_autofree char *line = NULL;
	size_t capacity = 0;
	pthread_t canceller;
	sigset_t signals;

	if (argc != 6)
		return EXIT_FAILURE;

	AUTO(worker_free)
	struct worker *worker =
		worker_new(&(struct worker_options){ argv[1], atoi(argv[4]), atoi(argv[5]), NULL });

	sources = (struct debug_sources){ argv[2], argv[3] };
	sigemptyset(&signals);
	sigaddset(&signals, SIGUSR1);
	pthread_sigmask(SIG_SETMASK, &signals, NULL);
	pthread_create(&canceller, NULL, cancel_on_signal, worker);

	while (getline(&line, &capacity, stdin) > 0) {
		cJSON *call = cJSON_Parse(line), *reply = cJSON_CreateObject();

		answer(worker, call, reply);

		g_autofree char *printed = cJSON_PrintUnformatted(reply);

		puts(printed);
		fflush(stdout);
		cJSON_Delete(call);
		cJSON_Delete(reply);
	}
	pthread_kill(canceller, SIGUSR1);
	return pthread_join(canceller, NULL);
}
