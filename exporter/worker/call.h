/* What the requests of worker.h need of a worker's insides. */
#pragma once

#include "exporter/symbolize/downloads.h"
#include "exporter/worker/child.h"
#include "exporter/worker/message.h"
#include "exporter/worker/worker.h"

#define MAX_WITHOUT_DWARF 256

struct worker {
	char *program, *debug_directory, *debuginfod_urls;
	unsigned call_limit_ms, idle_limit_ms;
	int cancel_fd;
	int cancelled; /* atomic */
	struct child child;
	struct meter *meter;
	struct downloads *downloads;

	/* A ring of the keys of files whose DWARF was too much for a worker. */
	uint64_t without_dwarf[MAX_WITHOUT_DWARF];
	size_t n_without_dwarf;
};

struct call {
	const struct worker_file *file;
	int64_t deadline_ns;
	bool use_dwarf;
};

struct call call_begin(const struct worker *worker, const struct worker_file *file);

/* Sends the call's file with a request, and returns the body of a reply of the `expected` kind. */
int call_request(struct worker *worker, const struct call *call, enum message_kind kind,
		 GVariant *body, enum message_kind expected, GVariant **ret, struct error *err);

/* Ends a worker that has failed a call with `code`. -EAGAIN means that it only left for idling. */
int call_give_up(struct worker *worker, const struct call *call, int code, struct error *err);
