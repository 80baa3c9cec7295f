/* The interpreters' part in taking a stack. A stack that meets none pays one lookup a mapping. */
#pragma once

#include "bpf/runtimes/python.h"
#include "bpf/shared/maps.bpf.h"

struct interpreting {
	struct interpreter_site site;
	struct python_walk python;
	struct record_copy_end result; /* in the form in which a copy of the stack sends it */
	struct interleaving interleaving;
};

static __always_inline void interpreting_note(struct interpreting *interpreting,
					      const struct unwind_code *code)
{
	__u64 key = code->key;
	const struct interpreter *interpreter =
		interpreting->site.loop_address ? NULL : bpf_map_lookup_elem(&interpreters, &key);

	if (interpreter && code->landmark == UNWIND_PLACED)
		interpreter_locate(&interpreting->site, interpreter, code);
}

static __always_inline void python_announce(void *env, struct record_python *record,
					    __u64 size_bytes)
{
	struct control *shared = map_element(&control, 0);
	__u64 frame = record->head.frame;

	if (!shared || shared->sent_frames[frame % SENT_FRAMES] == frame)
		return;
	record->head.header.kind = RECORD_INTERPRETED;
	barrier_var(size_bytes);
	if (size_bytes <= sizeof(*record) && record_send(record, size_bytes))
		shared->sent_frames[frame % SENT_FRAMES] = frame;
}

/* Global, so that the verifier checks one step. */
__noinline int interpreting_step(struct interpreting *interpreting)
{
	if (!interpreting)
		return 1;
	python_step(&interpreting->python, &interpreting->site, &interpreting->result.stack, NULL);
	return interpreting->result.stack.status != UNWIND_GOING;
}

static long interpreting_step_callback(__u32 i, struct interpreting **ctx)
{
	return loop_verdict(interpreting_step(*ctx));
}

/* Fills `result.stack` with the current thread's frames, and returns whether it has any. */
__noinline int interpreting_walk(struct interpreting *interpreting, __u64 thread_pointer)
{
	if (!interpreting)
		return false;

	struct interpreted_stack *stack = &interpreting->result.stack;

	stack->n_words = 0;
	if (!interpreting->site.loop_address)
		return false;

	interpreting->python.seed = (struct stack_id){ { settings.seed[0], settings.seed[1] } };
	interpreting->python.thread_pointer = thread_pointer;
	python_begin(&interpreting->python, &interpreting->site, stack, NULL);
	bpf_loop(PYTHON_MAX_STEPS, interpreting_step_callback, &interpreting, 0);
	if (stack->status == UNWIND_GOING)
		stack->status = UNWIND_TRUNCATED;
	return stack->n_words > 0;
}
