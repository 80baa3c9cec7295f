/*
 * Unwinds HotSpot's frames, as step.h describes, with no help from frame pointers.
 *
 * A code heap's segment map leads from an address to its blob, whose header has the size of its
 * frames. The interpreter has one layout for all frames, with the method in a fixed slot.
 */
#pragma once

#include "bpf/runtimes/java_interpreted.h"

#define JAVA_MAX_HOPS 64
#define JAVA_FREE_SEGMENT 0xff
#define JAVA_MAX_FRAME_WORDS (1 << 16)

UNWIND_INLINE __s64 java_field(const struct java_state *state, struct java_field field)
{
	__u64 word;

	__builtin_memcpy(&word, &state->header[field.offset % JAVA_HEADER_BYTES], sizeof(word));

	__u32 unused_bits = (64 - 8U * field.width) % 64;

	return field.width ? (__s64)(word << unused_bits) >> unused_bits : 0;
}

UNWIND_NOINLINE int java_find_place(struct java_state *state, const struct jit_walk *jit,
				    __u64 name)
{
	if (!state || !jit || name >= JAVA_PLACES)
		return 0;

	struct java_place place = java_layout_of(jit)->places[name];

	state->places[name] =
		(place.base.width ? (__u64)java_field(state, place.base) : state->blob) +
		java_field(state, place.first) + java_field(state, place.second);
	return 0;
}

/* Each byte of a segment map says how many segments to go back, or 0 at the start of a block. */
UNWIND_NOINLINE __u64 java_find_block(const struct jit_walk *jit, __u64 pc)
{
	__u64 index = jit ? java_heap_of(java_layout_of(jit), pc) : JAVA_HEAPS;

	if (index >= JAVA_HEAPS)
		return 0;

	const struct java_heap *heap = &java_layout_of(jit)->heaps[index];
	__u32 shift = java_layout_of(jit)->segment_shift % 32;
	__u64 segment = (pc - heap->start) >> shift;

	for (int i = 0; i < JAVA_MAX_HOPS; i++) {
		__u8 back;

		if (!java_read(jit, heap->segment_map + segment, &back, 1) ||
		    back == JAVA_FREE_SEGMENT)
			return 0;
		if (!back)
			return heap->start + (segment << shift);
		segment -= back;
	}
	return 0;
}

/* Sets `blob` and `header`. Returns false unless that is a block in use. */
UNWIND_NOINLINE int java_read_block(struct java_state *state, const struct jit_walk *jit,
				    __u64 block)
{
	if (!state || !jit)
		return false;

	const struct java_layout *layout = java_layout_of(jit);
	__u64 size_bytes = layout->block_bytes + layout->nmethod_bytes;

	state->blob = block + layout->block_bytes;
	UNWIND_BARRIER_VAR(size_bytes);
	return block && size_bytes <= JAVA_HEADER_BYTES &&
	       java_read(jit, block, state->header, size_bytes) &&
	       java_field(state, layout->is_used) == 1;
}

/*
 * No two compilations have one id, whatever memory they reuse. `place` is a return address, or the
 * offset of a list of scopes.
 */
UNWIND_INLINE struct stack_id java_compiled_hash(const struct java_state *state,
						 const struct jit_walk *jit, __u64 place)
{
	struct stack_id hash = jit->seed;

	stack_id_add(&hash, java_field(state, java_layout_of(jit)->compile_id));
	stack_id_add(&hash, state->blob);
	stack_id_add(&hash, place);
	return hash;
}

UNWIND_INLINE __u16 *java_hint(struct java_state *state, __u64 pc)
{
	return &state->hints[(pc * 0x9e3779b97f4a7c15 >> 32) % JAVA_HINTS];
}

/*
 * Most frames are callers that have been seen before, and this finds those with one read. The hint
 * can be anything. But if the frame has been named, then its compilation does hold this address.
 */
UNWIND_NOINLINE int java_unwind_known(struct java_state *state, const struct jit_walk *jit,
				      struct unwind_walk *walk)
{
	if (!state || !jit || !walk ||
	    !java_read_block(state, jit, (walk->pc / 8 - *java_hint(state, walk->pc)) * 8) ||
	    !java_is_named(jit, walk, java_compiled_hash(state, jit, walk->pc)))
		return false;
	java_set_frame_rule(walk, JAVA_WHOLE_FRAME,
			    java_field(state, java_layout_of(jit)->frame_words) +
				    java_call_words(jit, walk));
	return true;
}

UNWIND_NOINLINE int java_name_compiled(struct java_state *state, const struct jit_walk *jit,
				       struct unwind_walk *walk, __u64 pc)
{
	if (!state || !jit || !walk)
		return false;

	const struct java_layout *layout = java_layout_of(jit);
	__u64 offset = pc - state->places[JAVA_CODE];
	/* All the instructions up to one PcDesc are one frame. */
	__u64 scopes = walk->interrupted ? java_find_scopes(state, jit, offset + 1) : 0;

	if (!java_begin_record(state, jit, walk,
			       java_compiled_hash(state, jit, walk->interrupted ? scopes : pc)))
		return true;
	if (!walk->interrupted)
		scopes = java_find_scopes(state, jit, offset);
	if (!scopes && !java_add_scope(state, jit, java_field(state, layout->method), 0))
		return false;
	state->inlined.caller = scopes;
	for (int i = 0; i < 2 * JAVA_MAX_SCOPES && state->inlined.caller; i++)
		if (!java_add_inlined(state, jit))
			return false;
	if (state->inlined.caller)
		return false;
	java_send_record(state, jit);
	return true;
}

UNWIND_INLINE int java_compiled_state(struct java_state *state, const struct jit_walk *jit,
				      __u64 pc)
{
	__u64 complete =
		state->places[JAVA_CODE] + java_field(state, java_layout_of(jit)->frame_complete);

	if (pc < state->places[JAVA_ENTRY])
		return JAVA_NO_FRAME;
	if (pc < complete && pc - state->places[JAVA_ENTRY] < JAVA_PROLOGUE_BYTES)
		return java_prologue_state(state, jit, pc - state->places[JAVA_ENTRY]);
	return java_epilogue_state(state, jit, pc);
}

UNWIND_INLINE int java_unwind_compiled(struct java_state *state, const struct jit_walk *jit,
				       struct unwind_walk *walk)
{
	const struct java_layout *layout = java_layout_of(jit);
	__u64 words = java_field(state, layout->frame_words), pc = walk->pc;

	for (int name = 0; name < JAVA_PLACES; name++)
		java_find_place(state, jit, name);
	/* A frame that is to be deoptimised returns to a handler, and keeps its own address. */
	if (!walk->interrupted &&
	    (pc == state->places[JAVA_DEOPT] || pc == state->places[JAVA_DEOPT_HANDLE]))
		pc = java_pointer(jit, walk->registers[UNWIND_SP] +
					       java_field(state, layout->original_pc));
	if (words > JAVA_MAX_FRAME_WORDS || !java_name_compiled(state, jit, walk, pc))
		return UNWIND_JIT_BROKEN;

	int has = !words	    ? JAVA_NO_FRAME :
		  walk->interrupted ? java_compiled_state(state, jit, pc) :
				      JAVA_WHOLE_FRAME;

	java_set_frame_rule(walk, has, words + java_call_words(jit, walk));
	if (!walk->interrupted)
		*java_hint(state, pc) = pc / 8 - (state->blob - layout->block_bytes) / 8;
	return UNWIND_JIT_RULE;
}

/* The first eight bytes of the names of blobs whose code only jumps on. */
#define JAVA_ADAPTERS 0x204932432f433249       /* "I2C/C2I " */
#define JAVA_VTABLE_CHUNKS 0x6320656c62617476  /* "vtable c" */
#define JAVA_INLINE_CACHES 0x6143656e696c6e49  /* "InlineCa" */
#define JAVA_METHOD_HANDLES 0x6148646f6874654d /* "MethodHa" */

/* The stub that guards a method's entry for the collector has this word below its return address.
 */
#define JAVA_BARRIER_COOKIE (~0ULL)

UNWIND_INLINE void java_set_barrier_rule(struct unwind_walk *walk)
{
	java_set_rule(walk, UNWIND_FP, 24, true);
	walk->rule.offset[UNWIND_SLOT_FP] = -24;
}

UNWIND_NOINLINE int java_unwind_stub(struct java_state *state, const struct jit_walk *jit,
				     struct unwind_walk *walk)
{
	if (!state || !jit || !walk)
		return UNWIND_JIT_BROKEN;

	const struct java_layout *layout = java_layout_of(jit);
	__s64 words = java_field(state, layout->frame_words);
	__s64 complete = java_field(state, layout->frame_complete);
	__u64 name = java_field(state, layout->name), start = java_pointer(jit, name);
	bool is_call_stub = walk->pc == layout->call_stub_return;
	struct stack_id hash = jit->seed;

	stack_id_add(&hash, is_call_stub ? 0 : name);
	if (java_begin_record(state, jit, walk, hash)) {
		if (!is_call_stub && !java_add_stub(state, jit, name))
			return UNWIND_JIT_BROKEN;
		java_send_record(state, jit);
	}
	java_find_place(state, jit, JAVA_CODE);
	if (is_call_stub)
		java_set_rule(walk, UNWIND_FP, 16, true);
	else if (start == JAVA_ADAPTERS && walk->interrupted)
		return java_set_entry_rule(jit, walk) ? UNWIND_JIT_RULE : UNWIND_JIT_BROKEN;
	else if (start == JAVA_VTABLE_CHUNKS || start == JAVA_INLINE_CACHES ||
		 start == JAVA_METHOD_HANDLES)
		java_set_frame_rule(walk, JAVA_NO_FRAME, 0);
	else if (words > 1 && words <= JAVA_MAX_FRAME_WORDS &&
		 (!walk->interrupted ||
		  (complete >= 0 && walk->pc >= state->places[JAVA_CODE] + complete &&
		   java_epilogue_state(state, jit, walk->pc) == JAVA_WHOLE_FRAME)))
		java_set_frame_rule(walk, JAVA_WHOLE_FRAME, words + java_call_words(jit, walk));
	else if (java_pointer(jit, java_frame_pointer(jit, walk) + 8) == JAVA_BARRIER_COOKIE)
		java_set_barrier_rule(walk);
	else
		return UNWIND_JIT_NAMED;
	return UNWIND_JIT_RULE;
}

UNWIND_INLINE int java_unwind(struct java_state *state, const struct jit_walk *jit,
			      struct unwind_walk *walk)
{
	const struct java_layout *layout = java_layout_of(jit);
	__u64 pc = walk->pc - !walk->interrupted;

	if (!java_is_code(jit, pc))
		return UNWIND_JIT_UNKNOWN;
	/* A stub's frame record is at the top of its frame, so a step by it left the true value. */
	walk->knowledge[UNWIND_SP] = UNWIND_HAS_VALUE;
	if (pc >= layout->interpreter_start && pc < layout->interpreter_end)
		return java_unwind_interpreted(state, jit, walk);
	if (!walk->interrupted && java_unwind_known(state, jit, walk))
		return UNWIND_JIT_RULE;
	if (!java_read_block(state, jit, java_find_block(jit, pc)))
		return UNWIND_JIT_BROKEN;
	if (java_field(state, layout->header_bytes) == layout->nmethod_bytes)
		return java_unwind_compiled(state, jit, walk);
	return java_unwind_stub(state, jit, walk);
}
