/* A stack as the unwinder found it, on its way to having names. It belongs to one thread. */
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
	uint32_t n_named; /* from the root on, so many frames need nothing of a worker */
	uint64_t
		*frames; /* as in bpf/unwind/unwind.h, the leaf first; NULL once it has its names */
	struct stack *stack; /* NULL until then */

	bool is_pending; /* the symbolizer has it in its list */

	uint32_t n_file_ids;
	uint32_t *file_ids; /* each once */

	/* For the frames that are in no file. */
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

/* Gives it its names, and lets go of its frames. */
void trace_set_stack(struct trace *trace, struct stack *stack);

/* 0 unless the frame is machine code that is in no file. */
static inline uint64_t raw_frame_address(uint64_t frame)
{
	return (frame & (FRAME_KERNEL | FRAME_ANONYMOUS)) == FRAME_ANONYMOUS ?
		       frame & ~FRAME_ANONYMOUS :
		       0;
}

/* 0 for a frame that is in no file. */
static inline uint32_t raw_frame_file_id(uint64_t frame)
{
	return frame & (FRAME_KERNEL | FRAME_ANONYMOUS | FRAME_INTERPRETED) ? 0 : frame >> 32;
}
