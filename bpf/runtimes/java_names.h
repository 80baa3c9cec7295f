/*
 * Names a HotSpot frame while its thread is still in it. The JVM cannot free a method or its code
 * meanwhile, so a name is never stale. It is done once for each frame that the daemon lacks.
 *
 * BPF allows eight nested calls, and these functions take the last four.
 */
#pragma once

#include "bpf/runtimes/java_layout.h"

#define JAVA_MAX_LINES 512
#define JAVA_SEARCH_STEPS 20
#define JAVA_NO_BCI (-1)

UNWIND_INLINE __u8 java_next_byte(struct java_state *state)
{
	return state->stream[state->at++ % JAVA_LINES_BYTES];
}

/* HotSpot's UNSIGNED5: up to five bytes, of which all but the last are 192 or more. */
UNWIND_INLINE __u32 java_next_number(struct java_state *state, __u32 excluded)
{
	__u32 sum = 0;

	for (int i = 0; i < 5; i++) {
		__u8 byte = java_next_byte(state);

		sum += (byte - excluded) << 6 * i;
		if (byte < 192)
			break;
	}
	return sum;
}

UNWIND_INLINE __u32 java_next_signed(struct java_state *state, __u32 excluded)
{
	__u32 number = java_next_number(state, excluded);

	return number >> 1 ^ -(number & 1);
}

/* Takes one entry of a line table. Returns whether the search goes on. */
UNWIND_NOINLINE int java_next_line(struct java_state *state, __u32 excluded)
{
	if (!state || state->at >= state->n_stream_bytes)
		return false;

	__u8 byte = java_next_byte(state);

	/* The entries are in no order, so only the end or an exact match settles it. */
	if (!byte) {
		state->scope.line = state->best_line;
		return false;
	}
	state->bci =
		(__u32)state->bci + (byte == 0xff ? java_next_signed(state, excluded) : byte >> 3);
	state->line =
		(__u32)state->line + (byte == 0xff ? java_next_signed(state, excluded) : byte & 7);
	if (!state->scope.first_line)
		state->scope.first_line = state->line;
	if (state->bci == state->wanted_bci) {
		state->scope.line = state->line;
		return false;
	}
	if (state->bci < state->wanted_bci && state->bci >= state->best_bci) {
		state->best_bci = state->bci;
		state->best_line = state->line;
	}
	return true;
}

/* The line table follows the method's bytecodes. */
UNWIND_INLINE void java_find_line(struct java_state *state, const struct jit_walk *jit, int bci)
{
	const struct java_layout *layout = java_layout_of(jit);
	__u64 method = state->const_method;
	__u64 start = layout->const_bytes + java_short(jit, method + layout->const_code_bytes);
	__u64 size_bytes = 8 * java_short(jit, method + layout->const_words) - start;

	if (!(java_short(jit, method + layout->const_flags) & layout->has_lines))
		return;
	UNWIND_BARRIER_VAR(size_bytes);
	if (size_bytes > JAVA_LINES_BYTES)
		size_bytes = JAVA_LINES_BYTES;
	if (!java_read(jit, method + start, state->stream, size_bytes))
		return;
	state->n_stream_bytes = size_bytes;
	state->at = state->bci = state->line = state->best_bci = state->best_line = 0;
	/* A method's entry, before it has taken its monitor, is on its first line. */
	state->wanted_bci = bci < 0 ? 0 : bci;
	for (int i = 0; i < JAVA_MAX_LINES; i++)
		if (!java_next_line(state, java_excluded_bytes(layout)))
			break;
}

/* Sets `const_method`, `pool` and `klass`. Returns whether it has all three. */
UNWIND_NOINLINE int java_find_method(struct java_state *state, const struct jit_walk *jit,
				     __u64 method)
{
	if (!state || !jit)
		return false;

	const struct java_layout *layout = java_layout_of(jit);

	state->const_method = java_pointer(jit, method + layout->method_const);
	state->pool = java_pointer(jit, state->const_method + layout->const_pool);
	state->klass = java_pointer(jit, state->pool + layout->pool_class);
	return state->const_method && state->pool && state->klass;
}

/* Appends a Symbol's text to the record, and returns its length. */
UNWIND_NOINLINE int java_add_symbol(struct java_state *state, const struct jit_walk *jit,
				    __u64 symbol)
{
	if (!state || !jit || !symbol)
		return 0;

	const struct java_layout *layout = java_layout_of(jit);
	__u64 length = java_short(jit, symbol + layout->symbol_length), at = state->record.n_bytes;

	UNWIND_BARRIER_VAR(length);
	UNWIND_BARRIER_VAR(at);
	if (length > JAVA_TEXT_BYTES)
		length = JAVA_TEXT_BYTES;
	if (at > sizeof(state->record.bytes) - JAVA_TEXT_BYTES ||
	    !java_read(jit, symbol + layout->symbol_text, &state->record.bytes[at], length))
		return 0;
	state->record.n_bytes += length;
	return length;
}

UNWIND_INLINE __u64 java_pool_symbol(const struct java_state *state, const struct jit_walk *jit,
				     __u64 index_address)
{
	__u64 index = java_short(jit, index_address);

	return index ? java_pointer(jit,
				    state->pool + java_layout_of(jit)->pool_bytes + 8 * index) :
		       0;
}

/* Writes `scope` at `at`, before the texts that have been added since. */
UNWIND_INLINE void java_close_scope(struct java_state *state, __u64 at)
{
	UNWIND_BARRIER_VAR(at);
	if (at > JAVA_RECORD_BYTES)
		return;
	__builtin_memcpy(&state->record.bytes[at], &state->scope, sizeof(state->scope));
	state->record.n_scopes++;
}

/* Returns false if the method cannot be read, or has no room. */
UNWIND_NOINLINE int java_add_scope(struct java_state *state, const struct jit_walk *jit,
				   __u64 method, int bci)
{
	if (!state || !jit || state->record.n_bytes > JAVA_RECORD_BYTES ||
	    !java_find_method(state, jit, method))
		return false;

	const struct java_layout *layout = java_layout_of(jit);
	__u64 at = state->record.n_bytes;
	__u8 *lengths = state->scope.lengths;

	state->scope = (struct java_scope){};
	state->record.n_bytes += sizeof(state->scope);
	lengths[JAVA_CLASS] =
		java_add_symbol(state, jit, java_pointer(jit, state->klass + layout->class_name));
	lengths[JAVA_METHOD] = java_add_symbol(
		state, jit, java_pool_symbol(state, jit, state->const_method + layout->const_name));
	lengths[JAVA_SOURCE] = java_add_symbol(
		state, jit,
		java_pool_symbol(state, jit,
				 layout->pool_source ? state->pool + layout->pool_source :
						       state->klass + layout->class_source));
	java_find_line(state, jit, bci);
	java_close_scope(state, at);
	return lengths[JAVA_CLASS] && lengths[JAVA_METHOD];
}

/* A stub's name is a C string, which is read in one piece. */
UNWIND_INLINE bool java_add_stub(struct java_state *state, const struct jit_walk *jit, __u64 name)
{
	state->scope = (struct java_scope){ .lengths[JAVA_METHOD] = 64 };
	state->record.n_bytes = sizeof(state->scope) + 64;
	java_close_scope(state, 0);
	return java_read(jit, name, &state->record.bytes[sizeof(state->scope)], 64);
}

UNWIND_NOINLINE int java_search_step(struct java_state *state, const struct jit_walk *jit,
				     int offset)
{
	if (!state || !jit || state->low >= state->high)
		return false;

	const struct java_layout *layout = java_layout_of(jit);
	__u32 middle = state->low + (state->high - state->low) / 2;
	__u64 desc = state->places[JAVA_PCS] + (__u64)middle * layout->pc_bytes;
	__s32 found;

	if (!java_read(jit, desc + layout->pc_offset, &found, sizeof(found))) {
		state->low = ~0U;
		return false;
	}
	if (found < offset)
		state->low = middle + 1;
	else
		state->high = middle;
	return true;
}

/* Where the scopes of the first PcDesc at or after that offset in the code begin, or 0. */
UNWIND_NOINLINE __u64 java_find_scopes(struct java_state *state, const struct jit_walk *jit,
				       int offset)
{
	if (!state || !jit || !java_layout_of(jit)->pc_bytes)
		return 0;

	const struct java_layout *layout = java_layout_of(jit);
	__u32 n_descs = (state->places[JAVA_PCS_END] - state->places[JAVA_PCS]) / layout->pc_bytes;
	__u32 scopes;

	state->low = 0;
	state->high = n_descs;
	for (int i = 0; i < JAVA_SEARCH_STEPS; i++)
		if (!java_search_step(state, jit, offset))
			break;
	if (state->low != state->high || state->low >= n_descs ||
	    !java_read(jit,
		       state->places[JAVA_PCS] + (__u64)state->low * layout->pc_bytes +
			       layout->pc_scope,
		       &scopes, sizeof(scopes)))
		return 0;
	return scopes;
}

/* Sets `inlined` to the scope at that offset. Returns false if it cannot be read. */
UNWIND_NOINLINE int java_read_scope(struct java_state *state, const struct jit_walk *jit,
				    __u32 offset)
{
	if (!state || !jit ||
	    !java_read(jit, state->places[JAVA_SCOPES] + offset, state->stream, 15))
		return false;

	__u32 excluded = java_excluded_bytes(java_layout_of(jit));

	state->at = 0;
	state->inlined.caller = java_next_number(state, excluded);
	UNWIND_BARRIER();
	state->inlined.method = java_next_number(state, excluded);
	UNWIND_BARRIER();
	state->inlined.bci = java_next_number(state, excluded) + JAVA_NO_BCI;
	state->inlined.method =
		java_pointer(jit, state->places[JAVA_METADATA] + 8 * (state->inlined.method - 1));
	return true;
}

/* Adds the scope at `inlined.caller`, and moves that on to its own caller. Returns false if it
 * fails. */
UNWIND_NOINLINE int java_add_inlined(struct java_state *state, const struct jit_walk *jit)
{
	if (!state || !jit || !java_read_scope(state, jit, state->inlined.caller))
		return false;
	/* Room is kept for the outermost, which is the method that was compiled. */
	if (state->inlined.caller && (state->record.n_scopes >= JAVA_MAX_SCOPES - 1 ||
				      state->record.n_bytes > JAVA_RECORD_BYTES - JAVA_SCOPE_BYTES))
		return true;
	return java_add_scope(state, jit, state->inlined.method, state->inlined.bci);
}

/* Sets the walk's frame, and returns whether the daemon has its name. */
UNWIND_INLINE bool java_is_named(const struct jit_walk *jit, struct unwind_walk *walk,
				 struct stack_id hash)
{
	stack_id_add(&hash, java_layout_of(jit)->salt);
	walk->word = runtime_frame(hash, jit->layout.runtime_id);
	return runtime_knows((void *)jit->env, walk->word);
}

/* Begins the record of a frame, and returns whether it is needed. */
UNWIND_INLINE bool java_begin_record(struct java_state *state, const struct jit_walk *jit,
				     struct unwind_walk *walk, struct stack_id hash)
{
	if (java_is_named(jit, walk, hash))
		return false;
	state->record.head.frame = walk->word;
	state->record.head.runtime_id = jit->layout.runtime_id;
	state->record.n_scopes = state->record.n_bytes = 0;
	return true;
}

UNWIND_INLINE void java_send_record(struct java_state *state, const struct jit_walk *jit)
{
	runtime_send((void *)jit->env, &state->record.head,
		     __builtin_offsetof(struct java_record, bytes) + state->record.n_bytes,
		     sizeof(state->record));
}
