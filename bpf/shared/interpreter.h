/*
 * An interpreter keeps its own stack of frames. Each call of its loop, a native function, runs some
 * of them: a *run*. This header puts each run in its place in the native stack. Like the unwinder,
 * it compiles both for BPF and for user space, and works in bounded steps.
 */
#pragma once

#include "bpf/unwind/unwind.h"

/* A frame whose other bits are a keyed hash of all that its name is made from. */
#define FRAME_INTERPRETED (1ULL << 61)

/* A compiler can move the colder parts of a function away from it. */
#define LOOP_PARTS 3

enum interpreter_kind {
	INTERPRETER_NONE,
	INTERPRETER_PYTHON,
};

/* What is known of a file that holds an interpreter. It is true in every process that maps it. */
struct interpreter {
	__u32 kind;
	__u32 file_id;
	struct {
		__u32 offset, size_bytes;
	} loop[LOOP_PARTS]; /* the first is where the function begins */
	__u64 facts[12];    /* each kind's own */
};

/* An interpreter in one process. */
struct interpreter_site {
	__u64 loop_address; /* 0 if none has been met */
	struct interpreter interpreter;
};

#define RUN_END 0

struct interpreted_stack {
	__u32 status; /* enum unwind_status */
	__u32 n_words, n_runs;
	__u64 words[UNWIND_MAX_FRAMES]; /* frames, the leaf first, and RUN_END after each run */
};

struct interleaving {
	__u32 status; /* UNWIND_GOING until it is that of the whole */
	__u32 n_frames;

	/* The step's own. */
	__u32 counted, loops_left;
	__u32 native, word; /* the next of each */
	bool served;	    /* the next loop has had its run */
};

#define INTERLEAVE_MAX_STEPS (4 * UNWIND_MAX_FRAMES)

/* Fills `site` if the mapping, which is of the interpreter's file, holds its loop. */
UNWIND_INLINE void interpreter_locate(struct interpreter_site *site,
				      const struct interpreter *interpreter,
				      const struct unwind_code *code)
{
	__u64 distance = interpreter->loop[0].offset - code->offset;

	if (distance >= code->end - code->start)
		return;
	site->loop_address = code->start + distance;
	site->interpreter = *interpreter;
}

UNWIND_INLINE __u32 interpreted_add(struct interpreted_stack *stack, __u64 word)
{
	if (stack->n_words >= UNWIND_MAX_FRAMES)
		return UNWIND_TRUNCATED;
	stack->words[stack->n_words++ % UNWIND_MAX_FRAMES] = word;
	stack->n_runs += word == RUN_END;
	return UNWIND_GOING;
}

UNWIND_INLINE bool interpreter_loops_at(const struct interpreter *interpreter, __u64 frame)
{
	for (int i = 0; i < LOOP_PARTS; i++)
		if (frame - FRAME_IN_FILE(interpreter->file_id, interpreter->loop[i].offset) <
		    interpreter->loop[i].size_bytes)
			return true;
	return false;
}

UNWIND_INLINE __u32 interleave_add(struct interleaving *state, __u64 frame, __u64 *ret_frames)
{
	if (state->n_frames >= UNWIND_MAX_FRAMES)
		return UNWIND_TRUNCATED;
	ret_frames[state->n_frames++ % UNWIND_MAX_FRAMES] = frame;
	return UNWIND_GOING;
}

/*
 * Runs and loops pair off from the leaf. If the native stack is whole, its outermost loop takes all
 * the runs that are left. If it broke off, they follow it, so that the interpreted callers are
 * kept.
 */
UNWIND_INLINE __u32 interleave_next(struct interleaving *state, const struct unwind_walk *native,
				    const struct interpreter *interpreter,
				    const struct interpreted_stack *stack, __u64 *ret_frames)
{
	bool whole = native->status == UNWIND_COMPLETE, ended = state->native >= native->n_frames;
	__u64 frame = native->frames[state->native % UNWIND_MAX_FRAMES];
	bool loop = !ended && interpreter_loops_at(interpreter, frame);

	if (state->word < stack->n_words && (ended ? !whole : loop && !state->served)) {
		__u64 word = stack->words[state->word++ % UNWIND_MAX_FRAMES];

		if (word != RUN_END)
			return interleave_add(state, word, ret_frames);
		state->served = !whole || state->loops_left > 1;
		return UNWIND_GOING;
	}
	if (ended)
		return whole && state->word ? stack->status : native->status;
	if (loop) {
		state->served = false;
		state->loops_left--;
	}
	state->native++;
	return interleave_add(state, frame, ret_frames);
}

/* Begins from a zeroed `state`. `ret_frames` has room for UNWIND_MAX_FRAMES. */
UNWIND_INLINE void interleave_step(struct interleaving *state, const struct unwind_walk *native,
				   const struct interpreter *interpreter,
				   const struct interpreted_stack *stack, __u64 *ret_frames)
{
	if (state->counted >= native->n_frames) {
		state->status = interleave_next(state, native, interpreter, stack, ret_frames);
		return;
	}
	state->loops_left += interpreter_loops_at(
		interpreter, native->frames[state->counted++ % UNWIND_MAX_FRAMES]);
	/* One loop too many: the innermost has yet to link in its first frame, or is returning. */
	state->served = native->status == UNWIND_COMPLETE && stack->status == UNWIND_COMPLETE &&
			state->loops_left == stack->n_runs + 1;
}
