/*
 * Walks PHP's frames, as step.h describes. Each call, of PHP code or of a built-in function, has a
 * zend_execute_data, and executor_globals points to the innermost.
 */
#pragma once

#include "bpf/runtimes/named_frame.h"

/* These are the same in every version that we know, which php_layouts.sh checks. */
#define PHP_INTERNAL_FUNCTION 1
#define PHP_USER_FUNCTION 2
#define PHP_EVAL_CODE 4
#define PHP_CALL_TOP (1 << 17) /* execute_ex() was called for this frame */
#define PHP_STRING_TEXT 24
#define PHP_CLASS_NAME 8
#define PHP_OP_BYTES 32
#define PHP_OP_LINE 24

/* The start of a zend_execute_data. */
struct php_call {
	__u64 op, unused[2], function, object;
	__u32 flags, n_arguments;
	__u64 previous;
};

/* The start of a zend_function. */
struct php_function {
	__u8 type;
	__u64 name, scope;
};

/* The offsets that differ between versions. */
struct php_layout {
	__u32 api; /* ZEND_MODULE_API_NO */
	__u16 globals_call;
	__u16 code_n_ops, code_ops, code_file, code_first_line;
	__u16 generator_call, generator_delegate, generator_placeholder;
};

/* What PHP keeps in the `data` of a struct interpreter. */
struct __attribute__((may_alias)) php_file_data {
	__u64 globals; /* executor_globals, relative to the eval loop */
	struct php_layout layout;
};

struct php_state {
	__u64 next;    /* the address of the call to read next, or 0 */
	__u64 current; /* that of `call` */
	__u64 live_op; /* may be the innermost call's instruction */
	/* While php_find_delegator() is at work, the outermost generator and its place; or 0. */
	__u64 outer_generator, generator;
	struct php_call call;
	struct php_function function;
	struct named_frame frame;
};

UNWIND_INLINE const struct php_file_data *php_file_data(const struct runtime_walk *walk)
{
	return (const void *)walk->interpreter.data;
}

UNWIND_INLINE void php_begin(void *scratch, struct runtime_walk *walk, void *env)
{
	const struct php_file_data *data = php_file_data(walk);
	struct php_state *state = scratch;

	state->frame.is_pending = false;
	state->current = state->outer_generator = 0;
	state->live_op = walk->pinned_register;
	state->next =
		named_read(env, walk->eval_address + data->globals + data->layout.globals_call, 8);
}

/*
 * A PHP that GCC has built keeps its instruction in a register, and saves it in the call only
 * before it may call or throw. Until then the call has what an earlier one left at that address. C
 * code can use the register too, so either value counts only if it is one of this function's.
 */
UNWIND_INLINE void php_read_place(struct php_state *state, const struct php_layout *layout,
				  void *env)
{
	struct named_frame *frame = &state->frame;
	__u64 code = state->call.function;

	frame->texts[NAMED_FILE] = named_read(env, code + layout->code_file, 8) + PHP_STRING_TEXT;
	frame->record.start_line = named_read(env, code + layout->code_first_line, 4);

	__u64 ops = named_read(env, code + layout->code_ops, 8);
	__u64 size_bytes = named_read(env, code + layout->code_n_ops, 4) * PHP_OP_BYTES;
	__u64 at = state->live_op - ops;

	if (at >= size_bytes || at % PHP_OP_BYTES)
		at = state->call.op - ops;
	if (at < size_bytes && at % PHP_OP_BYTES == 0)
		frame->record.line = named_read(env, ops + at + PHP_OP_LINE, 4);
}

/* Starts the frame of `call`. */
UNWIND_INLINE __u32 php_read_function(struct php_state *state, struct runtime_walk *walk, void *env)
{
	const struct php_function *function = &state->function;
	struct named_frame *frame = &state->frame;

	if (!runtime_read(env, state->call.function, &state->function, sizeof(state->function)))
		return UNWIND_BROKEN;
	if (function->type == PHP_INTERNAL_FUNCTION) {
		/* A fiber's first call has no name. */
		if (!function->name)
			return UNWIND_GOING;
		named_frame_begin(frame, walk, 0, false);
	} else if (function->type == PHP_USER_FUNCTION || function->type == PHP_EVAL_CODE) {
		named_frame_begin(frame, walk, 0,
				  state->call.flags & PHP_CALL_TOP && !state->outer_generator);
		php_read_place(state, &php_file_data(walk)->layout, env);
	} else {
		return UNWIND_BROKEN;
	}

	UNWIND_BARRIER();
	state->live_op = 0;
	if (!function->name)
		return UNWIND_GOING;
	frame->texts[NAMED_FUNCTION] = function->name + PHP_STRING_TEXT;
	if (function->scope)
		frame->texts[NAMED_SCOPE] =
			named_read(env, function->scope + PHP_CLASS_NAME, 8) + PHP_STRING_TEXT;
	return UNWIND_GOING;
}

/*
 * PHP resumes the innermost generator of a chain of `yield from` directly, and one placeholder
 * stands for the others. Each of those points to its delegate, so this searches from the outermost,
 * one link a step. It returns the call that delegates to `current`, once it has found that.
 */
UNWIND_INLINE __u64 php_find_delegator(struct php_state *state, const struct php_layout *layout,
				       void *env)
{
	__u64 generator = state->generator;
	__u64 delegate = named_read(env, generator + layout->generator_delegate, 8);

	state->generator = delegate;
	if (!delegate)
		state->outer_generator = 0;
	if (named_read(env, delegate + layout->generator_call, 8) != state->current)
		return 0;
	state->generator = generator == state->outer_generator ? 0 : state->outer_generator;
	return named_read(env, generator + layout->generator_call, 8);
}

/* One step reads a call, passes over a generator, or copies a piece of a name. */
UNWIND_INLINE __u32 php_step(void *scratch, struct runtime_walk *walk, void *env)
{
	const struct php_layout *layout = &php_file_data(walk)->layout;
	struct php_state *state = scratch;
	__u64 address;

	if (state->frame.is_pending)
		return named_frame_step(&state->frame, walk, env);

	address = state->outer_generator ? php_find_delegator(state, layout, env) : state->next;
	if (!address)
		return state->next ? UNWIND_GOING : UNWIND_COMPLETE;
	if (!runtime_read(env, address, &state->call, sizeof(state->call)))
		return UNWIND_BROKEN;
	if (!state->outer_generator)
		state->next = state->call.previous;
	if (!state->call.function) {
		if (address - state->call.object == layout->generator_placeholder)
			state->outer_generator = state->generator = state->call.object;
		return UNWIND_GOING;
	}
	state->current = address;
	UNWIND_BARRIER();
	return php_read_function(state, walk, env);
}
