/* Has a worker read the code of functions that are to get uprobes. */
#pragma once

#include "exporter/base/elf_file.h"
#include "exporter/worker/method.h"

extern const struct worker_method exits_method;

#define MAX_EXITS 64

struct probed_function {
	uint64_t offset;
	bool wants_exits;
	bool is_stepped; /* out: the kernel cannot emulate its first instruction */
};

/*
 * Appends to `ret_exits` the uint64_t offset of each instruction by which those functions return,
 * also from the functions of this file that they jump to. It finds at most MAX_EXITS, and none
 * behind a computed jump.
 */
int exits_request(struct worker *worker, const struct worker_file *file,
		  struct probed_function *functions, size_t count, GArray *ret_exits,
		  struct error *err);

/* In the worker: the reply to such a request. */
GVariant *exits_find(const struct elf_file *file, GVariant *request);
