/* Works out a process's layout, from V8's version and the constants that it exports. */
#pragma once

#include <cpulens/collector.h>

#include "bpf/runtimes/node_layout.h"
#include "exporter/runtimes/memory.h"

/*
 * `base` is where the first mapping of a file begins. Returns 1 if that has a V8 that is known, 0
 * if it has none, or else an error.
 */
int node_describe(const struct memory *memory, uint64_t base, struct node_layout *ret,
		  struct error *err);
