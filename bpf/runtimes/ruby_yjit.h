/*
 * Unwinds YJIT's code, as step.h describes. Compiled methods jump to each other, so all that one
 * call from the interpreter runs is a single native frame. ruby.h finds the methods in it.
 */
#pragma once

#include "bpf/runtimes/step.h"

/* The entry pushes three registers. Around a call of C, the code may push more, in pairs. */
#define YJIT_FRAME_WORDS 3
#define YJIT_MAX_WORDS 16

/* What YJIT keeps in the `data` of a struct jit_layout: where the interpreter's code is. */
struct __attribute__((may_alias)) yjit_layout {
	__u64 start, end;
};

struct ruby_yjit_state {
	__u64 words[YJIT_MAX_WORDS]; /* from the stack pointer */
	__u64 n_pushed;
	struct record_interpreted record;
};

/* Whether the address follows a call in the interpreter: of a register, of memory, or direct. */
UNWIND_NOINLINE int yjit_is_return_address(const struct jit_walk *jit, __u64 address)
{
	if (!jit)
		return false;

	const struct yjit_layout *layout = (const void *)jit->layout.data;
	__u64 before;

	if (address < layout->start || address >= layout->end ||
	    !runtime_read((void *)jit->env, address - 8, &before, sizeof(before)))
		return false;
	return (before >> 48 & 0xf8ff) == 0xd0ff || (before >> 16 & 0xf8ff) == 0x90ff ||
	       (__u8)(before >> 24) == 0xe8;
}

/* Sets `n_pushed`. An interrupted frame may be in its entry or its exit, with fewer pushed. */
UNWIND_NOINLINE int yjit_measure_frame(struct ruby_yjit_state *state, const struct jit_walk *jit,
				       int is_interrupted)
{
	if (!state || !jit)
		return false;
	for (int i = 0; is_interrupted && i < YJIT_FRAME_WORDS; i++) {
		state->n_pushed = i;
		if (yjit_is_return_address(jit, state->words[i]))
			return true;
	}
	for (int i = YJIT_FRAME_WORDS; i < YJIT_MAX_WORDS; i += 2) {
		state->n_pushed = i;
		if (yjit_is_return_address(jit, state->words[i]))
			return true;
	}
	return false;
}

/* With --yjit-perf the frame begins with the caller's frame pointer, and points there itself. */
UNWIND_INLINE bool yjit_has_frame_pointer(const struct ruby_yjit_state *state,
					  const struct jit_walk *jit,
					  const struct unwind_walk *walk)
{
	__u64 value = walk->registers[UNWIND_FP];

	if (walk->knowledge[UNWIND_FP] == UNWIND_HAS_ADDRESS &&
	    !runtime_read((void *)jit->env, value, &value, sizeof(value)))
		return false;
	return value == walk->registers[UNWIND_SP] + 8 * state->n_pushed - 8;
}

UNWIND_NOINLINE int ruby_yjit_unwind(struct ruby_yjit_state *state, const struct jit_walk *jit,
				     struct unwind_walk *walk)
{
	if (!state || !jit || !walk ||
	    !runtime_read((void *)jit->env, walk->registers[UNWIND_SP], state->words,
			  sizeof(state->words)) ||
	    !yjit_measure_frame(state, jit, walk->interrupted))
		return UNWIND_JIT_UNKNOWN;

	walk->rule = (struct unwind_rule){
		.kind = UNWIND_REGISTER,
		.cfa_register = UNWIND_SP,
		.cfa_offset = 8 * state->n_pushed + 8,
		.place = { UNWIND_AT_CFA, UNWIND_SAME, UNWIND_LOST, UNWIND_SAME },
		.offset = { -8, -16 },
	};
	if (yjit_has_frame_pointer(state, jit, walk))
		walk->rule.place[UNWIND_SLOT_FP] = UNWIND_AT_CFA;
	UNWIND_BARRIER();
	state->record.runtime_id = jit->layout.runtime_id;
	walk->word = state->record.frame = runtime_frame(jit->seed, jit->layout.runtime_id);
	runtime_send((void *)jit->env, &state->record, sizeof(state->record),
		     sizeof(state->record));
	return UNWIND_JIT_RULE;
}
