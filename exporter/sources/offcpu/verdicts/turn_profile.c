#include "exporter/sources/offcpu/verdicts/turn_profile.h"

struct stack *unsampled_stack_new(void)
{
	struct frame *marker = frame_new_marker(FRAME_UNSAMPLED);

	return stack_new(&marker, 1);
}

/* Counted from the root. NULL beyond the leaf. */
static struct frame *frame_at(const struct stack *stack, uint32_t depth)
{
	return depth < stack->n_frames ? stack->frames[stack->n_frames - 1 - depth] : NULL;
}

/* Two samples are seldom at the very same instruction. */
static bool is_same_function(const struct frame *a, const struct frame *b)
{
	return a && b && frame_same_function(a, b);
}

/* Boyer and Moore's vote: if any function has a majority at that depth, it is this one. */
static struct frame *candidate_at(const GPtrArray *stacks, uint32_t depth)
{
	struct frame *candidate = NULL;
	unsigned int lead = 0;

	for (guint i = 0; i < stacks->len; i++) {
		struct frame *frame = frame_at(stacks->pdata[i], depth);

		candidate = lead ? candidate : frame;
		lead += !lead || is_same_function(candidate, frame) ? 1 : -1;
	}
	return candidate;
}

/* At the leaf, the samples agree on the function but not on what is inlined in it. */
static struct frame *without_inlined_calls(const struct frame *frame)
{
	return frame_new(frame->kind, frame->mapping, frame->build_id, frame->offset,
			 &frame->lines[frame->n_lines - 1], 1);
}

struct stack *turn_common_stack(const GArray *samples)
{
	g_autoptr(GPtrArray) stacks = g_ptr_array_new();
	g_autoptr(GPtrArray) path = g_ptr_array_new();
	guint n_samples = samples ? samples->len : 0;

	for (guint i = 0; i < n_samples; i++)
		g_ptr_array_add(stacks, g_array_index(samples, struct sample, i).stack);
	for (uint32_t depth = 0; stacks->len; depth++) {
		struct frame *frame = candidate_at(stacks, depth);

		for (guint i = stacks->len; i > 0; i--)
			if (!is_same_function(frame, frame_at(stacks->pdata[i - 1], depth)))
				g_ptr_array_remove_index_fast(stacks, i - 1);
		if (stacks->len * 2 <= n_samples)
			break;
		g_ptr_array_insert(path, 0, frame);
	}
	if (!path->len)
		return unsampled_stack_new();
	path->pdata[0] = without_inlined_calls(path->pdata[0]);
	for (guint i = 1; i < path->len; i++)
		frame_ref(path->pdata[i]);
	return stack_new((struct frame **)path->pdata, path->len);
}
