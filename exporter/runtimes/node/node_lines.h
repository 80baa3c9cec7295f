/* Finds the lines of a script. V8 does that itself only when it needs them, as for an exception. */
#pragma once

#include <glib.h>

#include "bpf/runtimes/node_layout.h"
#include "exporter/runtimes/memory.h"

#define NODE_MAX_SOURCE_BYTES (64 << 20)
#define NODE_MAX_LINES (1 << 20)

/*
 * Returns the uint32_t offset at which each line begins. Returns NULL if the script with that id is
 * no longer at that address, or is beyond the limits.
 */
GArray *node_list_lines(const struct memory *memory, const struct node_layout *layout,
			uint64_t script, uint64_t id);
