/* The worker's side of symbolize_method. It caches the files that it has parsed most recently. */
#pragma once

#include "exporter/worker/method.h"

/* With the limits on lines and text, this keeps a reply under its size limit. */
#define SYMBOLIZE_MAX_OFFSETS 256

/* A variant for each string would cost more than the lookup, so these index one string table. */
struct reply_line {
	uint64_t start; /* the offset by which a function that has no symbol is known */
	uint32_t frame; /* the index of the offset in the request; each has at least one line */
	uint32_t function, file, line, start_line;
};

#define REPLY_LINE_TYPE "(tuuuuu)"

int symbolize_handle(struct worker_request *request, GVariant **ret_reply, struct error *err);

void *binary_cache_new(int64_t idle_limit_ns);
void binary_cache_forget(void *cache, uint64_t key);
void binary_cache_trim(void *data, bool may_measure_heap);
