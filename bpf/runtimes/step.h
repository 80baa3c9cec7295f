/*
 * The interface for the code that walks an interpreter's frames. That code is written once, and
 * runs both in the probes and in the daemon. For a runtime NAME, bpf/runtimes/NAME.h defines:
 *
 *   struct NAME_state
 *	Its scratch memory for one walk. All runtimes share that memory, so it starts as garbage.
 *   void NAME_begin(void *state, struct runtime_walk *walk, void *env)
 *	Prepares the state.
 *   __u32 NAME_step(void *state, struct runtime_walk *walk, void *env)
 *	Does a bounded amount of work, and returns UNWIND_GOING or how the stack ended.
 *
 * A runtime that compiles to machine code instead takes part in the native walk. It defines:
 *
 *   struct NAME_state
 *   int NAME_unwind(struct NAME_state *state, struct jit_walk *jit, struct unwind_walk *walk)
 *	For the walk's frame, which is in code that it generated. Returns an `enum unwind_jit`.
 *
 * They read the process only with runtime_read(), whose buffer is undefined if it fails, and they
 * report what they find with runtime_add_frame() and runtime_end_group(). They just pass `env` on.
 */
#pragma once

#include "bpf/shared/shared.h"

/* A walk that has not ended after this many steps is truncated. */
#define RUNTIME_MAX_STEPS 8192

#ifdef UNWIND_ARM64
#define RUNTIME_PINNED_REGISTER 28
#else
#define RUNTIME_PINNED_REGISTER 15
#endif

/* The part of a walk that is the same for every runtime. */
struct runtime_walk {
	struct stack_id seed; /* every frame's hash starts from this secret */
	__u64 thread_pointer; /* to the thread's TLS, or 0 if it is the process's only thread */
	__u64 tls;	      /* the same, but on x86-64 also for an only thread */
	/* As the thread left them. The second is r15 or x28, where a VM may keep its state. */
	__u64 stack_pointer, pinned_register;

	/* Where this process has the eval loop, or 0 if the walk has met no interpreter. */
	__u64 eval_address;
	struct interpreter interpreter;

	struct record_copy_end result; /* a record already, so that a stack copy can send it */
};

/* The same for a walk through JIT code. */
struct jit_walk {
	struct stack_id seed;
	__u64 env;
	__u32 pid, tid;
	__u32 n_steps;		  /* starts as 0, for a runtime that limits the work of one walk */
	struct jit_layout layout; /* has no `runtime_id` if the process has none */
};

#ifdef __bpf__

#include "bpf/shared/maps.bpf.h"

UNWIND_INLINE bool runtime_read(void *env, __u64 address, void *ret, __u32 size_bytes)
{
	return user_read(ret, size_bytes, address);
}

/* Whether the daemon has that frame's name. */
UNWIND_INLINE bool runtime_knows(void *env, __u64 frame)
{
	struct control *shared = map_element(&control, 0);

	return shared && shared->sent_frames[frame % SENT_FRAMES] == frame;
}

/* Sends the record unless the daemon has it. The verifier needs the constant `max_bytes`. */
UNWIND_INLINE void runtime_send(void *env, struct record_interpreted *record, __u64 size_bytes,
				__u64 max_bytes)
{
	struct control *shared = map_element(&control, 0);
	__u64 frame = record->frame;

	if (!shared || shared->sent_frames[frame % SENT_FRAMES] == frame)
		return;
	record->header.kind = RECORD_INTERPRETED;
	barrier_var(size_bytes);
	if (size_bytes <= max_bytes && record_send(record, size_bytes))
		shared->sent_frames[frame % SENT_FRAMES] = frame;
}

#else

/* In the daemon, `env` points to this. */
struct runtime_env {
	bool (*read)(void *context, __u64 address, void *ret, __u32 size_bytes);
	void (*send)(void *context, const struct record_interpreted *record);
	void *context;
	bool (*knows)(void *context, __u64 frame); /* only for JIT code */
};

UNWIND_INLINE bool runtime_knows(void *env, __u64 frame)
{
	const struct runtime_env *daemon = env;

	return daemon->knows(daemon->context, frame);
}

UNWIND_INLINE bool runtime_read(void *env, __u64 address, void *ret, __u32 size_bytes)
{
	const struct runtime_env *daemon = env;

	return daemon->read(daemon->context, address, ret, size_bytes);
}

UNWIND_INLINE void runtime_send(void *env, struct record_interpreted *record, __u64 size_bytes,
				__u64 max_bytes)
{
	const struct runtime_env *daemon = env;

	if (size_bytes <= max_bytes)
		daemon->send(daemon->context, record);
}

#endif

UNWIND_INLINE __u32 interpreted_stack_add(struct interpreted_stack *stack, __u64 word)
{
	if (stack->n_words >= UNWIND_MAX_FRAMES)
		return UNWIND_TRUNCATED;
	stack->words[stack->n_words++ % UNWIND_MAX_FRAMES] = word;
	stack->n_groups += word == GROUP_END;
	return UNWIND_GOING;
}

/* Two runtimes can hash the same bytes, and must not share a frame. */
UNWIND_INLINE __u64 runtime_frame(struct stack_id hash, __u32 runtime_id)
{
	return FRAME_INTERPRETED | ((hash.half[0] ^ hash.half[1]) >> 3 ^ runtime_id);
}

/*
 * Appends a frame, and returns UNWIND_GOING or UNWIND_TRUNCATED. `record` heads the runtime's own
 * record, of which `size_bytes` out of `max_bytes` are in use. The daemon symbolizes that once for
 * each `hash`, so the hash must cover all that the name depends on.
 */
UNWIND_INLINE __u32 runtime_add_frame(struct runtime_walk *walk, struct stack_id hash,
				      struct record_interpreted *record, __u64 size_bytes,
				      __u64 max_bytes, void *env)
{
	record->runtime_id = walk->interpreter.runtime_id;
	record->frame = runtime_frame(hash, record->runtime_id);
	runtime_send(env, record, size_bytes, max_bytes);
	return interpreted_stack_add(&walk->result.stack, record->frame);
}

/* Ends the frames of one call of the eval loop. Returns UNWIND_GOING or UNWIND_TRUNCATED. */
UNWIND_INLINE __u32 runtime_end_group(struct runtime_walk *walk)
{
	return interpreted_stack_add(&walk->result.stack, GROUP_END);
}

/*
 * The same, where that call keeps something at a known address on the machine's stack. The frames
 * then find their place even if the eval loop has been inlined. Use one of the two for all groups.
 */
UNWIND_INLINE __u32 runtime_end_group_at(struct runtime_walk *walk, __u64 stack_address)
{
	return interpreted_stack_add(&walk->result.stack, GROUP_ANCHOR | (__u32)stack_address);
}

UNWIND_INLINE void runtime_walk_set_thread(struct runtime_walk *walk,
					   const struct thread_state *thread)
{
	walk->thread_pointer = thread->thread_pointer;
	walk->tls = thread->tls;
	walk->stack_pointer = thread->registers[UNWIND_SP];
	walk->pinned_register = thread->registers[RUNTIME_PINNED_REGISTER];
}

/* The native walk calls this for a mapping of an interpreter's file, to find the eval loop. */
UNWIND_INLINE void runtime_walk_locate(struct runtime_walk *walk,
				       const struct interpreter *interpreter,
				       const struct unwind_code *code)
{
	__u64 distance = interpreter->eval_loop[0].offset - code->offset;

	if (distance >= code->end - code->start)
		return;
	walk->eval_address = code->start + distance;
	walk->interpreter = *interpreter;
}
