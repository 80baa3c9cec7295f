/*
 * Runs the runtimes' steps in the probes. A stack with no interpreter in it costs one lookup for
 * each of its mappings.
 */
#pragma once

#include "bpf/runtimes/interleave.h"
#include "bpf/runtimes/list.h"

#define RUNTIME_STATE(name) struct name##_state name;

struct runtime_scratch {
	struct runtime_walk walk;
	struct label_source labels;
	/* A walk follows one interpreter, and its frames are merged only after it has ended. */
	union {
		RUNTIMES(RUNTIME_STATE, RUNTIME_SKIP, RUNTIME_SKIP)
		struct interleaving interleaving;
	};
};

/* Call this before each native walk. */
static __always_inline void runtimes_reset(struct runtime_scratch *scratch)
{
	scratch->walk.eval_address = scratch->labels.runtime_id = 0;
}

/* Call this for each mapping that the native walk meets. The first interpreter wins. */
static __always_inline void runtimes_note_mapping(struct runtime_scratch *scratch,
						  const struct unwind_code *code)
{
	__u64 key = code->key;
	const struct interpreter *interpreter =
		scratch->walk.eval_address ? NULL : bpf_map_lookup_elem(&interpreters, &key);

	if (interpreter && !scratch->labels.runtime_id)
		scratch->labels = interpreter->labels;
	if (interpreter && interpreter->runtime_id && code->landmark == UNWIND_PLACED)
		runtime_walk_locate(&scratch->walk, interpreter, code);
}

/*
 * A runtime's step is a global function, so the verifier checks it once, and apart from the other
 * runtimes. All of a runtime's code is reached through runtime_walk_NAME() alone.
 */
#define RUNTIME_FUNCTIONS(name)                                                          \
	__noinline int runtime_step_##name(struct runtime_scratch *scratch)              \
	{                                                                                \
		if (!scratch)                                                            \
			return 1;                                                        \
		scratch->walk.result.stack.status =                                      \
			name##_step(&scratch->name, &scratch->walk, NULL);               \
		return scratch->walk.result.stack.status != UNWIND_GOING;                \
	}                                                                                \
                                                                                         \
	static long runtime_callback_##name(__u32 i, struct runtime_scratch **ctx)       \
	{                                                                                \
		return loop_verdict(runtime_step_##name(*ctx));                          \
	}                                                                                \
                                                                                         \
	static __always_inline void runtime_walk_##name(struct runtime_scratch *scratch) \
	{                                                                                \
		name##_begin(&scratch->name, &scratch->walk, NULL);                      \
		bpf_loop(RUNTIME_MAX_STEPS, runtime_callback_##name, &scratch, 0);       \
	}

RUNTIMES(RUNTIME_FUNCTIONS, RUNTIME_SKIP, RUNTIME_SKIP)

#define RUNTIME_CASE(name)                    \
	case RUNTIME_ID_##name:               \
		runtime_walk_##name(scratch); \
		break;

/* Puts the current thread's interpreted frames in `walk.result`. Returns whether it has any. */
__noinline int runtimes_walk(struct runtime_scratch *scratch, const struct thread_state *thread)
{
	if (!scratch || !thread)
		return false;

	struct interpreted_stack *stack = &scratch->walk.result.stack;

	stack->n_words = 0;
	if (!scratch->walk.eval_address)
		return false;

	stack->n_groups = 0;
	stack->status = UNWIND_GOING;
	scratch->walk.seed = (struct stack_id){ { settings.seed[0], settings.seed[1] } };
	runtime_walk_set_thread(&scratch->walk, thread);
	switch (scratch->walk.interpreter.runtime_id) {
		RUNTIMES(RUNTIME_CASE, RUNTIME_SKIP, RUNTIME_SKIP)
	default:
		break;
	}
	if (stack->status == UNWIND_GOING)
		stack->status = UNWIND_TRUNCATED;
	return stack->n_words > 0;
}
