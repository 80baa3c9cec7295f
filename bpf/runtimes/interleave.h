/*
 * Merges an interpreter's frames into the native stack, in call order. Like the unwinder, this
 * compiles both for BPF and for user space, and works in bounded steps.
 */
#pragma once

#include "bpf/shared/interpreter.h"

struct interleaving {
	__u32 status; /* UNWIND_GOING until the end, and then the status of the merged stack */
	__u32 n_frames;

	/* Private to interleave_step(). */
	__u32 n_scanned;    /* native frames that the first pass has seen */
	__u32 calls_left;   /* of the eval loop, on the native stack */
	__u32 native, word; /* the next index in each stack */
	__u32 anchor;	    /* the first pass's index in the interpreted stack */
	__u32 second_group; /* its index there, if groups have no anchors */
	bool is_complete;   /* the native stack is */
	bool is_anchored;   /* it has met a GROUP_ANCHOR */
	bool has_group;	    /* the next call of the eval loop needs no more frames */
	__u64 calls[UNWIND_MAX_FRAMES / 64]; /* a bit for each native frame that is such a call */
};

#define INTERLEAVE_MAX_STEPS (5 * UNWIND_MAX_FRAMES)

UNWIND_INLINE bool is_in_eval_loop(const struct interpreter *interpreter, __u64 frame)
{
	for (int i = 0; i < EVAL_LOOP_PARTS; i++)
		if (frame - FRAME_IN_FILE(interpreter->file_id, interpreter->eval_loop[i].offset) <
		    interpreter->eval_loop[i].size_bytes)
			return true;
	return false;
}

/* Whether the frame is of the function that is called once for each group. */
UNWIND_INLINE bool is_call_for_group(const struct interpreter *interpreter, __u64 frame)
{
	if (!interpreter->entry.size_bytes)
		return is_in_eval_loop(interpreter, frame);
	return frame - FRAME_IN_FILE(interpreter->file_id, interpreter->entry.offset) <
	       interpreter->entry.size_bytes;
}

/* Below an entry, a group goes with the innermost frame of the eval loop or of named JIT code. */
UNWIND_INLINE bool runs_below_entry(const struct interpreter *interpreter, __u64 frame)
{
	return interpreter->entry.size_bytes &&
	       (frame & FRAME_INTERPRETED || is_in_eval_loop(interpreter, frame));
}

/* A fiber's stack begins with a function of the interpreter, whose return address is 0. */
UNWIND_INLINE bool is_native_complete(const struct unwind_walk *native,
				      const struct interpreter *interpreter)
{
	__u64 root = native->frames[(native->n_frames - 1) % UNWIND_MAX_FRAMES];

	return native->status == UNWIND_COMPLETE ||
	       (native->status == UNWIND_BROKEN && !native->pc && interpreter->entry.size_bytes &&
		root >> 32 == interpreter->file_id);
}

UNWIND_INLINE __u32 interleave_add(struct interleaving *state, __u64 frame, __u64 *ret_frames)
{
	if (state->n_frames >= UNWIND_MAX_FRAMES)
		return UNWIND_TRUNCATED;
	ret_frames[state->n_frames++ % UNWIND_MAX_FRAMES] = frame;
	return UNWIND_GOING;
}

UNWIND_INLINE __u64 *interleave_calls(struct interleaving *state, __u32 index)
{
	return &state->calls[index % UNWIND_MAX_FRAMES / 64];
}

/*
 * Starting at the leaf, this matches each group of interpreted frames to one native call of the
 * eval loop. If the native stack is complete, its outermost call takes all the groups that are
 * left. If it is broken, they go after it, so that the interpreted callers are not lost.
 */
UNWIND_INLINE __u32 interleave_next(struct interleaving *state, const struct unwind_walk *native,
				    const struct interpreter *interpreter,
				    const struct interpreted_stack *stack, __u64 *ret_frames)
{
	bool complete = state->is_complete;
	bool ended = state->native >= native->n_frames;
	__u64 frame = native->frames[state->native % UNWIND_MAX_FRAMES];
	bool in_loop = !ended && *interleave_calls(state, state->native) >> state->native % 64 & 1;

	if (state->word < stack->n_words &&
	    (ended ? !complete :
		     !state->has_group && (in_loop || runs_below_entry(interpreter, frame)))) {
		__u64 word = stack->words[state->word++ % UNWIND_MAX_FRAMES];

		if (word != GROUP_END && !(word & GROUP_ANCHOR))
			return interleave_add(state, word, ret_frames);
		state->has_group = !complete || state->calls_left > 1;
		return UNWIND_GOING;
	}
	if (ended)
		return !complete ? native->status : state->word ? stack->status : UNWIND_COMPLETE;
	if (in_loop) {
		state->has_group = false;
		state->calls_left--;
	}
	state->native++;
	return interleave_add(state, frame, ret_frames);
}

/* Whether the anchor lies below the stack pointer of that frame's caller. */
UNWIND_INLINE bool is_anchored_in(const struct unwind_walk *native, __u32 index, __u64 anchor)
{
	return index + 1 < native->n_frames &&
	       (__s32)(native->stack_pointers[(index + 1) % UNWIND_MAX_FRAMES] - (__u32)anchor) > 0;
}

/*
 * If there is one more call than there are groups, the innermost call has no group: it has not
 * linked in its first frame yet, or it is returning. An entry's caller links that frame in, so
 * there the innermost group can also be waiting for its call, and is left out.
 */
UNWIND_INLINE void interleave_align(struct interleaving *state, const struct unwind_walk *native,
				    const struct interpreter *interpreter,
				    const struct interpreted_stack *stack)
{
	state->is_complete = is_native_complete(native, interpreter);
	UNWIND_BARRIER();
	if (state->is_anchored || !state->is_complete || stack->status != UNWIND_COMPLETE)
		return;
	state->has_group = state->calls_left == stack->n_groups + 1;
	if (interpreter->entry.size_bytes && state->calls_left + 1 == stack->n_groups)
		state->word = state->second_group;
}

/* Passes over a word or a native frame. Without anchors, a call is known by its instruction. */
UNWIND_INLINE void interleave_scan(struct interleaving *state, const struct unwind_walk *native,
				   const struct interpreter *interpreter,
				   const struct interpreted_stack *stack)
{
	__u64 word = stack->words[state->anchor % UNWIND_MAX_FRAMES], is_call;
	__u32 index = state->n_scanned;

	if (state->anchor >= stack->n_words) {
		is_call = is_call_for_group(interpreter, native->frames[index % UNWIND_MAX_FRAMES]);
	} else if (word & GROUP_ANCHOR) {
		is_call = is_anchored_in(native, index, word);
		state->anchor += is_call;
		state->is_anchored = true;
	} else {
		state->second_group = state->anchor + 1;
		state->anchor = word == GROUP_END ? stack->n_words : state->anchor + 1;
		return;
	}
	*interleave_calls(state, index) |= is_call << index % 64;
	state->calls_left += is_call;
	state->n_scanned++;
	UNWIND_BARRIER();
	if (state->n_scanned == native->n_frames)
		interleave_align(state, native, interpreter, stack);
}

/*
 * A first pass finds the calls of the eval loop, and a second one merges. `state` must start
 * zeroed, and `ret_frames` must have room for UNWIND_MAX_FRAMES.
 */
UNWIND_INLINE void interleave_step(struct interleaving *state, const struct unwind_walk *native,
				   const struct interpreter *interpreter,
				   const struct interpreted_stack *stack, __u64 *ret_frames)
{
	if (state->n_scanned < native->n_frames)
		interleave_scan(state, native, interpreter, stack);
	else
		state->status = interleave_next(state, native, interpreter, stack, ret_frames);
}
