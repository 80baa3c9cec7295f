/* A JVM's threads: their Java names, and who holds the locks that they wait for. */
#pragma once

#include "bpf/runtimes/java_layout.h"
#include "exporter/runtimes/java/jvm.h"

/* What its tables lack leaves only the threads unknown, so this takes a copy of `jvm`. */
void java_threads_describe(struct jvm jvm, uint64_t version, struct java_threads_layout *ret);

/* Appends each `struct runtime_thread`. The JVM runs meanwhile, so any may be torn. */
void java_threads_list(const struct memory *memory, const struct java_threads_layout *layout,
		       GArray *ret);
