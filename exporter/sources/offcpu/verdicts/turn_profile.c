#include "exporter/sources/offcpu/verdicts/turn_profile.h"

struct stack *unsampled_stack_new(void)
{
	return stack_new_marker(FRAME_UNSAMPLED);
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

/* Counted from the real function. "" beyond the innermost that is inlined there. */
static const char *inlined_at(const struct frame *frame, uint32_t level)
{
	return level < frame->n_lines ? frame->lines[frame->n_lines - 1 - level].function : "";
}

/* The same vote among the functions that are inlined at one level. It drops the other frames. */
static void keep_inlined_candidate(GPtrArray *frames, uint32_t level)
{
	const char *candidate = "";
	unsigned int lead = 0;

	for (guint i = 0; i < frames->len; i++) {
		const char *function = inlined_at(frames->pdata[i], level);

		candidate = lead ? candidate : function;
		lead += g_str_equal(candidate, function) ? 1 : -1;
	}
	for (guint i = frames->len; i > 0; i--)
		if (!*candidate || !g_str_equal(candidate, inlined_at(frames->pdata[i - 1], level)))
			g_ptr_array_remove_index_fast(frames, i - 1);
}

/* At the leaf, the samples agree on the function, but perhaps not on what is inlined in it. */
static struct frame *with_common_inlined_calls(GPtrArray *frames, guint n_samples)
{
	const struct frame *frame;
	uint32_t n_lines = 0;

	do {
		frame = frames->pdata[0];
		keep_inlined_candidate(frames, ++n_lines);
	} while (frames->len * 2 > n_samples);
	return frame_new(frame->kind, frame->mapping, frame->build_id, frame->offset,
			 &frame->lines[frame->n_lines - n_lines], n_lines);
}

struct stack *turn_common_stack(const GArray *samples)
{
	g_autoptr(GPtrArray) stacks = g_ptr_array_new();
	g_autoptr(GPtrArray) path = g_ptr_array_new();
	g_autoptr(GPtrArray) leaves = g_ptr_array_new();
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
		g_ptr_array_set_size(leaves, 0);
		for (guint i = 0; i < stacks->len; i++)
			g_ptr_array_add(leaves, frame_at(stacks->pdata[i], depth));
	}
	if (!path->len)
		return unsampled_stack_new();
	path->pdata[0] = with_common_inlined_calls(leaves, n_samples);
	for (guint i = 1; i < path->len; i++)
		frame_ref(path->pdata[i]);
	return stack_new((struct frame **)path->pdata, path->len);
}

struct trace_ids turn_common_ids(const GArray *samples)
{
	const struct sample *all = samples ? (void *)samples->data : NULL;
	guint n_samples = samples ? samples->len : 0, leader = 0, lead = 0, n_same = 0;

	/* Boyer and Moore's vote finds the only one that can have a majority. */
	for (guint i = 0; i < n_samples; i++) {
		leader = lead ? leader : i;
		lead = labels_have_same_ids(all[leader].labels, all[i].labels) ? lead + 1 :
										 lead - 1;
	}
	for (guint i = 0; i < n_samples; i++)
		n_same += labels_have_same_ids(all[leader].labels, all[i].labels);
	return n_same > n_samples / 2 ? labels_get_ids(all[leader].labels) : (struct trace_ids){};
}
