#include "exporter/stacks/trace.h"

struct trace *trace_new(unsigned int type)
{
	struct trace *trace = g_rc_box_new0(struct trace);

	trace->type = type;
	trace->status = UNWIND_GOING;
	return trace;
}

struct trace *trace_ref(struct trace *trace)
{
	return g_rc_box_acquire(trace);
}

static void drop_frames(struct trace *trace)
{
	for (uint32_t i = 0; trace->jit_frames && i < trace->n_frames; i++)
		frame_unref(trace->jit_frames[i]);
	g_clear_pointer(&trace->jit_frames, g_free);
	g_clear_pointer(&trace->frames, g_free);
}

void trace_set_stack(struct trace *trace, struct stack *stack)
{
	trace->stack = stack_ref(stack);
	drop_frames(trace);
}

static void trace_clear(gpointer data)
{
	struct trace *trace = data;

	drop_frames(trace);
	g_free(trace->file_ids);
	stack_unref(trace->stack);
}

void trace_unref(struct trace *trace)
{
	if (trace)
		g_rc_box_release_full(trace, trace_clear);
}

void trace_fill(struct trace *trace, const void *frames, uint32_t n_frames,
		enum unwind_status status, const struct process_ref *process)
{
	bool sound = n_frames && (status == UNWIND_COMPLETE || status == UNWIND_TRUNCATED);
	uint32_t ids[MAX_FRAMES], n_ids = 0;

	trace->status = sound ? status : UNWIND_BROKEN;
	trace->process = *process;
	trace->n_frames = n_frames;
	trace->frames = g_memdup2(frames, n_frames * sizeof(uint64_t));

	for (uint32_t i = 0; i < n_frames; i++) {
		uint32_t id = raw_frame_file_id(trace->frames[i]), known = 0;

		if (raw_frame_address(trace->frames[i]))
			trace->jit_state = JIT_WANTED;
		while (known < n_ids && ids[known] != id)
			known++;
		if (id && known == n_ids)
			ids[n_ids++] = id;
	}
	trace->n_file_ids = n_ids;
	trace->file_ids = g_memdup2(ids, n_ids * sizeof(ids[0]));
}
