/*
 * Finds the thread-local variable through which a program publishes each thread's current span, as
 * OpenTelemetry's OTEP 4947 describes. Any language can, from the program or from a library.
 */
#pragma once

#include "bpf/shared/shared.h"
#include "exporter/runtimes/memory.h"

#define THREAD_CONTEXT_SYMBOL "otel_thread_ctx_v1"

struct context_file {
	uint64_t base;	 /* where its first mapping begins */
	bool is_program; /* and not a library */
	bool has_musl;	 /* as the process's loader */
};

/* Returns whether the file has the variable, and then fills in all but `start_stack`. */
bool thread_context_find_in_file(const struct memory *memory, const struct context_file *file,
				 struct thread_context_place *ret);

/* Looks at every file of the process with that directory in procfs. It can block. */
bool thread_context_find(int process_fd, struct thread_context_place *ret);
