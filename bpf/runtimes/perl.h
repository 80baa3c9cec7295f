/*
 * Walks Perl's frames, as step.h describes. They are the contexts that `caller` reads. Each holds
 * the statement that its caller is at, so a frame's line comes from the context before it.
 */
#pragma once

#include "bpf/runtimes/named_frame.h"
#include "bpf/runtimes/perl_layout.h"

/* On x86-64, glibc keeps a thread's values for the first keys in its struct pthread. */
#define GLIBC_FIRST_VALUE 0x318
#define GLIBC_VALUE_BYTES 16
#define GLIBC_INLINE_KEYS 32

/* Code that is in no sub. */
enum perl_kind {
	PERL_IN_SUB,
	PERL_IN_MAIN,
	PERL_IN_REQUIRE,
	PERL_IN_EVAL,
};

struct perl_state {
	__u64 statement; /* that the next frame is at */
	bool is_innermost;
	bool is_between_loops; /* the innermost call of the eval loop has returned */
	bool began_in_c; /* this stack's first context is a call, and not the main program's block
			  */
	bool is_done;
	struct perl_stack_info info; /* its `top_call` is the context to read next */
	struct perl_context context;
	struct perl_value value;
	struct perl_sub sub;
	struct named_frame frame;
};

UNWIND_INLINE const struct perl_file_data *perl_file_data(const struct runtime_walk *walk)
{
	return (const void *)walk->interpreter.data;
}

/* Reads the state of the interpreter at `base`. Returns false if there is none at that address. */
UNWIND_INLINE bool perl_attach(struct perl_state *state, const struct perl_file_data *data,
			       __u64 base, void *env)
{
	state->statement = named_read(env, base + data->statement, 8);
	state->is_between_loops = !named_read(env, base + data->op, 8);
	return runtime_read(env, named_read(env, base + data->stack_info, 8), &state->info,
			    sizeof(state->info)) &&
	       state->info.stack && state->info.stack == named_read(env, base + data->stack, 8);
}

/* Returns what pthread_getspecific(PL_thr_key) would. With another libc it is a guess. */
UNWIND_INLINE __u64 perl_thread_interpreter(const struct runtime_walk *walk, void *env)
{
#ifndef UNWIND_ARM64
	__u64 key_address = perl_file_data(walk)->thread_key;
	__u64 key = key_address ? named_read(env, walk->eval_address + key_address, 4) : ~0ULL;

	if (key < GLIBC_INLINE_KEYS)
		return named_read(env, walk->tls + GLIBC_FIRST_VALUE + key * GLIBC_VALUE_BYTES, 8);
#else
	(void)walk, (void)env;
#endif
	return 0;
}

UNWIND_INLINE void perl_begin(void *scratch, struct runtime_walk *walk, void *env)
{
	const struct perl_file_data *data = perl_file_data(walk);
	struct perl_state *state = scratch;
	__u64 base = walk->eval_address;

	state->frame.is_pending = state->began_in_c = state->is_done = false;
	state->is_innermost = true;
	if (data->main_interpreter) {
		base = perl_thread_interpreter(walk, env);
		if (base && perl_attach(state, data, base, env))
			return;
		/* Every thread but the first has its TLS just above its stack. */
		state->is_done = data->thread_key && walk->tls > walk->stack_pointer;
		base = named_read(env, walk->eval_address + data->main_interpreter, 8);
	}
	UNWIND_BARRIER();
	state->is_done |= !perl_attach(state, data, base, env);
}

UNWIND_INLINE void perl_begin_frame(struct perl_state *state, const struct runtime_walk *walk,
				    enum perl_kind kind, bool ends_group, void *env)
{
	struct named_frame *frame = &state->frame;
	__u64 file = named_read(env, state->statement + PERL_STATEMENT_FILE, 8);

	named_frame_begin(frame, walk, kind, ends_group);
	frame->record.line = named_read(env, state->statement + PERL_STATEMENT_LINE, 4);
	if (!perl_file_data(walk)->thread_key)
		file = named_read(env, named_read(env, file, 8) + PERL_GLOB_NAME, 8) +
		       PERL_KEY_TEXT + 2;
	frame->texts[NAMED_FILE] = file;
}

/* Returns the address of a package's name, or 0 if the package has been deleted. */
UNWIND_INLINE __u64 perl_package_name(struct perl_state *state, const struct runtime_walk *walk,
				      __u64 package, void *env)
{
	const struct perl_value *hash = &state->value;
	__u64 aux, name;

	if (!runtime_read(env, package, &state->value, sizeof(state->value)) ||
	    !(hash->flags & PERL_HASH_HAS_AUX))
		return 0;
	aux = hash->body + PERL_HASH_BODY_BYTES;
	if (perl_file_data(walk)->version < PERL_AUX_MOVED_IN)
		aux = hash->array +
		      (named_read(env, hash->body + PERL_HASH_LAST_BUCKET, 8) + 1) * 8;
	name = named_read(env, aux + PERL_AUX_NAME, 8);
	if (named_read(env, aux + PERL_AUX_N_NAMES, 4))
		name = named_read(env, name, 8);
	return name ? name + PERL_KEY_TEXT : 0;
}

UNWIND_INLINE __u32 perl_name_sub(struct perl_state *state, const struct runtime_walk *walk,
				  void *env)
{
	struct perl_sub *sub = &state->sub;

	if (!runtime_read(env, state->context.sub, &state->value, sizeof(state->value)) ||
	    ((state->value.flags & PERL_TYPE_MASK) != PERL_TYPE_SUB &&
	     (state->value.flags & PERL_TYPE_MASK) != PERL_TYPE_FORMAT) ||
	    !runtime_read(env, state->value.body, sub, sizeof(*sub)))
		return UNWIND_BROKEN;
	if (!(sub->flags & PERL_SUB_IS_NAMED)) {
		__u64 glob = named_read(env, sub->glob, 8);

		sub->package = named_read(env, glob + PERL_GLOB_PACKAGE, 8);
		sub->glob = named_read(env, glob + PERL_GLOB_NAME, 8);
	}
	UNWIND_BARRIER();
	state->frame.texts[NAMED_FUNCTION] = sub->glob + PERL_KEY_TEXT;
	state->frame.texts[NAMED_SCOPE] = perl_package_name(state, walk, sub->package, env);
	return UNWIND_GOING;
}

UNWIND_INLINE __u64 perl_context_address(const struct perl_state *state)
{
	return state->info.contexts + (__u64)state->info.top_call * PERL_CONTEXT_BYTES;
}

/*
 * Whether the innermost sub, which has just been read, has no line of its own. Until its first
 * statement Perl is still at the caller's. C that calls it often, as sort does, keeps the context
 * between the calls.
 */
UNWIND_INLINE bool perl_is_outside_sub(const struct perl_state *state, void *env)
{
	const struct perl_context *context = &state->context;

	if (state->is_between_loops && !context->return_op)
		return true;
	if (state->statement != context->statement)
		return false;
	/* In a recursion that statement is the sub's own too. */
	return state->info.top_call < 0 ||
	       named_read(env,
			  perl_context_address(state) +
				  __builtin_offsetof(struct perl_context, sub),
			  8) != context->sub;
}

UNWIND_INLINE __u32 perl_read_context(struct perl_state *state, struct runtime_walk *walk,
				      void *env)
{
	const struct perl_context *context = &state->context;

	if (!runtime_read(env, perl_context_address(state), &state->context, sizeof(*context)) ||
	    context->previous_call >= state->info.top_call)
		return UNWIND_BROKEN;
	state->began_in_c = !state->info.top_call;
	state->info.top_call = context->previous_call;

	__u8 type = context->type & PERL_CONTEXT_TYPE_MASK;
	enum perl_kind kind = PERL_IN_SUB;
	bool has_frame = true;

	if (type == PERL_CONTEXT_EVAL) {
		if (context->type & PERL_EVAL_OF_BLOCK)
			return UNWIND_GOING;
		kind = context->type & PERL_EVAL_OF_STRING ? PERL_IN_EVAL : PERL_IN_REQUIRE;
	} else if (type != PERL_CONTEXT_SUB && type != PERL_CONTEXT_FORMAT) {
		return UNWIND_BROKEN;
	} else if (context->type & PERL_SUB_IS_FAKE) {
		return state->is_innermost && state->is_between_loops ? UNWIND_GOING :
									runtime_end_group(walk);
	} else if (state->is_innermost) {
		has_frame = !perl_is_outside_sub(state, env);
	}

	if (has_frame)
		perl_begin_frame(state, walk, kind, !context->return_op, env);
	UNWIND_BARRIER();
	state->statement = context->statement;
	state->is_innermost = false;
	return has_frame && kind == PERL_IN_SUB ? perl_name_sub(state, walk, env) : UNWIND_GOING;
}

/* Whether a sort is in a block of code, which has a call of the eval loop but no frame. */
UNWIND_INLINE bool perl_is_in_sort_block(const struct perl_state *state,
					 const struct interpreted_stack *stack)
{
	if (state->info.type != PERL_STACK_SORT)
		return false;
	if (!stack->n_words)
		return !state->is_between_loops;
	return stack->words[(stack->n_words - 1) % UNWIND_MAX_FRAMES] != GROUP_END;
}

/* Goes on to the next outer stack of contexts, or adds the main program after the last. */
UNWIND_INLINE __u32 perl_leave_stack(struct perl_state *state, struct runtime_walk *walk, void *env)
{
	if (!state->info.previous) {
		state->is_done = true;
		perl_begin_frame(state, walk, PERL_IN_MAIN, true, env);
		/* A thread, an END block, or a program that embeds Perl has no main program. */
		state->frame.is_pending = !state->began_in_c && state->frame.record.line;
		return UNWIND_GOING;
	}
	state->began_in_c = false;
	if (perl_is_in_sort_block(state, &walk->result.stack) && runtime_end_group(walk))
		return UNWIND_TRUNCATED;
	return runtime_read(env, state->info.previous, &state->info, sizeof(state->info)) ?
		       UNWIND_GOING :
		       UNWIND_BROKEN;
}

/* One step reads a context or a stack of them, or copies a piece of a name. */
UNWIND_INLINE __u32 perl_step(void *scratch, struct runtime_walk *walk, void *env)
{
	struct perl_state *state = scratch;

	if (state->frame.is_pending)
		return named_frame_step(&state->frame, walk, env);
	if (state->is_done)
		return UNWIND_COMPLETE;
	if (state->info.top_call < 0)
		return perl_leave_stack(state, walk, env);
	return perl_read_context(state, walk, env);
}
