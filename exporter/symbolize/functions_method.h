/* Has a worker find functions in a file by their symbols. */
#pragma once

#include "exporter/worker/method.h"

extern const struct worker_method functions_method;

/* Where a function lies in its file. */
struct function_extent {
	uint64_t offset; /* 0 if the file does not define it */
	uint64_t size_bytes;
};

/* Fills `ret` with an element for each of `symbols`, which end with NULL. */
int functions_request(struct worker *worker, const struct worker_file *file,
		      const char *const *symbols, struct function_extent *ret, struct error *err);
