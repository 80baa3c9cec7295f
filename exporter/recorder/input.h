/* Where the stream gets its samples: from the kernel in the daemon, and from a script in tests. */
#pragma once

#include "exporter/stacks/stacks.h"

struct input_usage {
	struct file_cache_usage files;
	uint64_t probe_bytes; /* of BPF maps and programs, without the unwind tables */
};

struct input {
	/* As stacks_cut(), stacks_is_ready() and stacks_symbolize(). */
	GArray *(*cut)(void *context, bool ends_window);
	bool (*is_ready)(void *context, struct trace *trace);
	struct stack *(*symbolize)(void *context, struct trace *trace);

	struct input_usage (*usage)(void *context);
	void *context;

	struct control *control; /* has the counts of losses and of limits reached */
};

/* Call it once the sources have loaded their BPF objects, and before any unwind table is loaded. */
struct input kernel_input_new(struct stacks *stacks);
void kernel_input_clear(struct input *input);
