/*
 * A trace is a stack as the unwinder found it: addresses and file offsets, with no symbols. The
 * symbolizer turns it into a `struct stack`. It belongs to one thread.
 */
#pragma once

#include "bpf/shared/shared.h"
#include "exporter/model/stack.h"

enum jit_state {
	JIT_DONE,
	JIT_WANTED,
	JIT_ASKED,
};

struct trace {
	unsigned int type; /* its id: see probes_type() */
	/* UNWIND_GOING while the daemon has yet to walk it; then complete, truncated or broken. */
	enum unwind_status status;
	uint32_t n_frames;
	uint32_t n_named;    /* so many frames from the root have their symbols cached */
	uint64_t *frames;    /* see bpf/unwind/unwind.h; leaf first; NULL once symbolized */
	struct stack *stack; /* NULL until then */

	bool is_pending; /* it is in the symbolizer's list */

	uint32_t n_file_ids;
	uint32_t *file_ids; /* without duplicates */

	/* These serve JIT frames, which are in no file. */
	struct process_ref process;
	enum jit_state jit_state;
	struct frame **jit_frames; /* NULL, or one for each frame: its name or NULL */
};

struct trace *trace_new(unsigned int type);
struct trace *trace_ref(struct trace *trace);
void trace_unref(struct trace *trace);
DEFINE_AUTO(struct trace, trace_unref)

/* Gives the trace its frames, once. Any status but complete or truncated counts as broken. */
void trace_fill(struct trace *trace, const void *frames, uint32_t n_frames,
		enum unwind_status status, const struct process_ref *process);

/* Stores the symbolized stack, and frees the raw frames. */
void trace_set_stack(struct trace *trace, struct stack *stack);

/* Returns the address of machine code that is in no file, or 0 for any other frame. */
static inline uint64_t raw_frame_address(uint64_t frame)
{
	return (frame & (FRAME_KERNEL | FRAME_ANONYMOUS)) == FRAME_ANONYMOUS ?
		       frame & ~FRAME_ANONYMOUS :
		       0;
}

/* Returns 0 for a frame that is in no file. */
static inline uint32_t raw_frame_file_id(uint64_t frame)
{
	return frame & (FRAME_KERNEL | FRAME_ANONYMOUS | FRAME_INTERPRETED) ? 0 : frame >> 32;
}
