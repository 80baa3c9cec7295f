/*
 * Turns traces into symbolized stacks. It caches each frame, and looks up those that it lacks in
 * the background. It belongs to the recorder's thread.
 */
#pragma once

#include "exporter/runtimes/runtime.h"
#include "exporter/stacks/jit_names.h"
#include "exporter/stacks/symbol_source.h"
#include "exporter/stacks/trace.h"
#include "exporter/symbolize/kernel_symbols.h"

/* How many frames each of the cache's two generations holds. */
#define SYMBOLIZER_GENERATION_FRAMES 32768

/* The symbolizer only borrows these. */
struct symbolizer_tools {
	struct control *control;
	struct symbol_source files;
	struct kernel_symbols *kernel;
	struct jit_names *jit;
	struct line_finder lines;

	/* Whether the probe for that type of sample runs inside the scheduler. */
	bool (*is_in_scheduler)(const void *types, unsigned int type);
	const void *types;
};

struct symbolizer;

struct symbolizer *symbolizer_new(const struct symbolizer_tools *tools);
void symbolizer_free(struct symbolizer *symbolizer);

/* Whether it has the name of that raw frame. */
bool symbolizer_knows(struct symbolizer *symbolizer, uint64_t raw);
/* Symbolizes an interpreted frame. Its record must come before any trace that has the frame. */
void symbolizer_add_interpreted(struct symbolizer *symbolizer,
				const struct record_interpreted *record);

/* Requests the symbols that a filled trace lacks. Returns false while any is worth waiting for. */
bool symbolizer_prepare(struct symbolizer *symbolizer, struct trace *trace);

/* Starts the lookups that have been requested. Unless they are awaited, some may wait for more. */
void symbolizer_send(struct symbolizer *symbolizer, bool are_awaited, int64_t now_ns);
/* Takes in the results of those that have finished. */
void symbolizer_receive(struct symbolizer *symbolizer, int64_t now_ns);

/* Returns a reference to a filled trace's stack, with the symbols that are known so far. */
struct stack *symbolizer_stack(struct symbolizer *symbolizer, struct trace *trace);

/*
 * Gives a stack to each trace whose symbols have arrived, and then trims the cache, which those
 * traces no longer need. Call it once a second and whenever the cache is full, but only after the
 * ring buffer has been read, since traces there may still need cached frames.
 */
void symbolizer_tick(struct symbolizer *symbolizer, int64_t now_ns);
bool symbolizer_is_full(const struct symbolizer *symbolizer);
