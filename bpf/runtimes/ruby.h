/*
 * Walks a Ruby thread's frames, as step.h describes. YJIT keeps the same frames as the interpreter.
 *
 * Objects are freed and moved, so an address identifies nothing for longer than one walk. A frame
 * is a hash of its name, class, file and line, which each walk reads again.
 */
#pragma once

#include "bpf/runtimes/ruby_names.h"

/* In the flags of a frame's scope. */
#define RUBY_KIND_MASK 0x7fff0001
#define RUBY_KIND_TOP 0x44440001
#define RUBY_KIND_C_FUNCTION 0x55550001
#define RUBY_KIND_C_BLOCK 0x66660001
#define RUBY_KIND_DUMMY 0x79990001
#define RUBY_ENDS_GROUP 0x20 /* rb_vm_exec() returns when this frame does */
#define RUBY_IS_OUTERMOST_SCOPE 0x2

enum ruby_phase {
	RUBY_FINDING_CONTEXT,
	RUBY_READING_FRAME,
	RUBY_FINDING_METHOD,
};

UNWIND_INLINE void ruby_begin(void *scratch, struct runtime_walk *walk, void *env)
{
	const struct ruby_file_data *data = (const void *)walk->interpreter.data;
	struct ruby_state *state = scratch;

	state->env = (__u64)env;
	state->layout = data->layout;
	state->seed = walk->seed;
	state->symbols = walk->eval_address + data->symbols;
	state->phase = RUBY_FINDING_CONTEXT;
	state->is_leaf = true;
	__builtin_memset(state->copied, 0xff, sizeof(state->copied));

	if (!walk->thread_pointer) {
		__u64 vm = ruby_word(state, walk->eval_address + data->vm);

		state->candidate = ruby_word(state, vm + data->layout.vm_main_thread) +
				   data->layout.thread_context;
		state->candidates_end = data->vm ? state->candidate + 8 : 0;
		return;
	}

	/* On x86-64, both glibc and musl have the vector's address in a thread's second word. */
	__u64 module =
		data->tls_module ? ruby_word(state, walk->eval_address + data->tls_module) : 1;
	__u64 vector = ruby_word(state, walk->thread_pointer + 8);
	__u64 tls = ruby_word(state, vector + module * data->dtv_entry_bytes);

	state->candidate = tls + data->tls_start;
	state->candidates_end = tls + data->tls_end;
}

#define RUBY_MAX_STACK_WORDS (1 << 28)

/*
 * A context points to its thread, and that points back to it while it is the running fiber's. TLS
 * has the thread too, which passes that test, but has a pointer in place of the stack's size.
 */
UNWIND_INLINE __u32 ruby_find_context(struct ruby_state *state)
{
	const struct ruby_layout *layout = &state->layout;

	if (state->candidate >= state->candidates_end)
		return UNWIND_COMPLETE;

	__u64 context = ruby_word(state, state->candidate);

	state->candidate += 8;
	if (!context ||
	    ruby_word(state, ruby_word(state, context + layout->context_thread) +
				     layout->thread_context) != context ||
	    !ruby_read(state, context, &state->context, sizeof(state->context)) ||
	    state->context.stack_words > RUBY_MAX_STACK_WORDS)
		return UNWIND_GOING;

	state->next_frame = state->context.frame;
	state->frames_end = state->context.stack + 8 * state->context.stack_words;
	if (state->next_frame >= state->context.stack && state->next_frame < state->frames_end &&
	    layout->frame_bytes &&
	    (state->frames_end - state->next_frame) % layout->frame_bytes == 0)
		state->phase = RUBY_READING_FRAME;
	return UNWIND_GOING;
}

UNWIND_INLINE bool ruby_read_scope(struct ruby_state *state, __u64 address)
{
	return ruby_read(state, address - 16, &state->scope, sizeof(state->scope));
}

UNWIND_INLINE __u32 ruby_read_frame(struct ruby_state *state)
{
	/* The innermost frame may be half written. */
	__u32 failure = state->is_leaf ? UNWIND_GOING : UNWIND_BROKEN;
	__u64 frame = state->next_frame;

	if (frame >= state->frames_end)
		return UNWIND_COMPLETE;
	state->next_frame += state->layout.frame_bytes;
	state->is_leaf = false;
	if (!ruby_read(state, frame, &state->frame, sizeof(state->frame)) ||
	    !ruby_read_scope(state, state->frame.scope))
		return failure;

	__u64 kind = state->scope.flags & RUBY_KIND_MASK;

	/* These are not the program's, and no call of rb_vm_exec() goes with them. */
	if (kind == RUBY_KIND_DUMMY || kind == RUBY_KIND_C_BLOCK ||
	    (kind == RUBY_KIND_TOP && !state->frame.pc))
		return UNWIND_GOING;
	state->ends_group = state->scope.flags & RUBY_ENDS_GROUP;
	state->is_c_function = kind == RUBY_KIND_C_FUNCTION;
	state->wanted[RUBY_NAME] = state->wanted[RUBY_FILE] = 0;
	state->record.line = state->record.first_line = 0;
	UNWIND_BARRIER();
	if (!state->is_c_function && !ruby_read_code(state))
		return failure;
	state->phase = RUBY_FINDING_METHOD;
	return UNWIND_GOING;
}

UNWIND_INLINE __u32 ruby_add_frame(struct ruby_state *state, struct runtime_walk *walk)
{
	struct record_ruby *record = &state->record;
	struct stack_id hash = state->seed;

	for (int part = 0; part < RUBY_PARTS; part++) {
		ruby_copy_text(state, part);
		stack_id_add(&hash, state->hashes[part].half[0] ^ state->hashes[part].half[1]);
	}
	stack_id_add(&hash, (__u64)(__u32)record->first_line << 32 | (__u32)record->line);
	stack_id_add(&hash, record->is_singleton);
	state->phase = RUBY_READING_FRAME;
	if (runtime_add_frame(walk, hash, &record->head, sizeof(*record), sizeof(*record),
			      (void *)state->env))
		return UNWIND_TRUNCATED;
	return state->ends_group ? runtime_end_group(walk) : UNWIND_GOING;
}

/* One step tries a context, reads a frame, or goes from a block's scope to the one around it. */
UNWIND_INLINE __u32 ruby_step(void *scratch, struct runtime_walk *walk, void *env)
{
	struct ruby_state *state = scratch;

	state->env = (__u64)env;
	if (state->phase == RUBY_FINDING_CONTEXT)
		return ruby_find_context(state);
	if (state->phase == RUBY_READING_FRAME)
		return ruby_read_frame(state);
	if (!(state->scope.flags & RUBY_IS_OUTERMOST_SCOPE))
		return ruby_read_scope(state, state->scope.outer & ~3ULL) ? UNWIND_GOING :
									    UNWIND_BROKEN;
	ruby_read_method(state);
	UNWIND_BARRIER();
	return ruby_add_frame(state, walk);
}
