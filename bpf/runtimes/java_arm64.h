/* HotSpot's frames and calling sequences on arm64. java_x86.h has the same names. */
#pragma once

#include "bpf/runtimes/java_layout.h"

/* The interpreter's registers. */
#define JAVA_METHOD_REGISTER 12
#define JAVA_OPERANDS 20 /* the top of a frame's stack of operands */
#define JAVA_POSITION 22

/* The words of an interpreted frame, from the lowest up to the one below its frame pointer. */
struct java_interpreted {
	__u64 bytecode, locals, cache, mirror, extended_sp, profile, method, last_sp, sender_sp;
};

/* Pointer authentication signs a return address in the bits above these. */
#define JAVA_ADDRESS_MASK ((1ULL << 48) - 1)

#define A64_PUSH_RECORD 0xa9bf7bfd /* stp x29, x30, [sp, #-16]! */
#define A64_POP_RECORD 0xa8c17bfd  /* ldp x29, x30, [sp], #16 */
#define A64_DROP_PAIR 0x910043ff   /* add sp, sp, #16 */
#define A64_POP_METHOD 0xa8c133e8  /* ldp x8, x12, [sp], #16 */
#define A64_RET 0xd65f03c0

UNWIND_INLINE void java_set_frame_rule(struct unwind_walk *walk, int has, __u64 words)
{
	bool has_record = has == JAVA_PUSHED || has == JAVA_WHOLE_FRAME;

	java_set_rule(walk, UNWIND_SP,
		      has == JAVA_NO_FRAME ? 0 :
		      has == JAVA_PUSHED   ? 16 :
					     8 * words,
		      has_record);
	if (!has_record) {
		walk->rule.place[UNWIND_SLOT_RA] = UNWIND_IN_REGISTER;
		walk->rule.base[UNWIND_SLOT_RA] = UNWIND_LR;
		walk->rule.offset[UNWIND_SLOT_RA] = 0;
	}
}

/* At a method's entry, this has the caller's stack pointer. */
UNWIND_INLINE __u64 java_sender(const struct jit_walk *jit, const struct unwind_walk *walk)
{
	return walk->registers[java_layout_of(jit)->version < 20 ? 13 : 19];
}

/* For an adapter, or the interpreter before it has a frame. */
UNWIND_NOINLINE int java_set_entry_rule(const struct jit_walk *jit, struct unwind_walk *walk)
{
	if (!jit || !walk)
		return false;

	__u64 room = java_sender(jit, walk) - walk->registers[UNWIND_SP];

	java_set_frame_rule(walk, JAVA_UNSAVED, room <= JAVA_MAX_ENTRY_BYTES ? room / 8 : 0);
	return java_is_code(jit, walk->registers[UNWIND_LR] & JAVA_ADDRESS_MASK);
}

/* A caller's register has its last operand until the callee has set up a frame of its own. */
UNWIND_INLINE bool java_is_calling(const struct unwind_walk *walk, __u64 last_sp)
{
	return walk->registers[JAVA_OPERANDS] == last_sp;
}

/* A frame is set up before its frame pointer is, and an interpreted caller's can overlap it. */
UNWIND_INLINE bool java_is_unfinished(__u64 depth JAVA_UNUSED)
{
	return false;
}

UNWIND_INLINE bool java_is_sender(__u64 sender_sp, __u64 fp JAVA_UNUSED)
{
	return sender_sp && sender_sp % 16 == 0;
}

/* Compiled code puts a pair of words below its frame for the length of some calls of the JVM. */
UNWIND_NOINLINE __u64 java_call_words(const struct jit_walk *jit, const struct unwind_walk *walk)
{
	__u32 next;

	if (!jit || !walk || walk->interrupted ||
	    walk->frames[(walk->n_frames - 1) % UNWIND_MAX_FRAMES] & FRAME_INTERPRETED ||
	    !java_read(jit, walk->pc, &next, sizeof(next)))
		return 0;
	return next == A64_DROP_PAIR || next == A64_POP_METHOD ? 2 : 0;
}

UNWIND_INLINE __u32 java_instruction(const struct java_state *state, int index)
{
	return ((const __u32 *)state->code)[index];
}

/* sub sp, sp, by a constant or by x8 */
UNWIND_INLINE bool java_lowers_sp(__u32 instruction)
{
	return (instruction & 0xff8003ff) == 0xd10003ff || instruction == 0xcb2863ff;
}

/* `pc` is this many bytes after the method's verified entry. */
UNWIND_NOINLINE int java_prologue_state(struct java_state *state, const struct jit_walk *jit,
					__u64 at)
{
	int has = JAVA_NO_FRAME;

	if (!state || !jit ||
	    !java_read(jit, state->places[JAVA_ENTRY], state->code, sizeof(state->code)))
		return JAVA_WHOLE_FRAME;
	for (int i = 0; i < JAVA_PROLOGUE_BYTES / 4 && 4ULL * i < at; i++) {
		__u32 instruction = java_instruction(state, i);

		if (has == JAVA_UNSAVED || (has == JAVA_PUSHED && java_lowers_sp(instruction)))
			return JAVA_WHOLE_FRAME;
		if (java_lowers_sp(instruction))
			has = JAVA_UNSAVED;
		else if (instruction == A64_PUSH_RECORD)
			has = JAVA_PUSHED;
	}
	return has;
}

/* A poll for a safepoint can lie between the end of the frame and the return. */
UNWIND_NOINLINE int java_epilogue_state(struct java_state *state, const struct jit_walk *jit,
					__u64 pc)
{
	if (!state || !jit || !java_read(jit, pc, state->code, 24))
		return JAVA_WHOLE_FRAME;
	if (java_instruction(state, 0) == A64_POP_RECORD)
		return JAVA_PUSHED;
	for (int i = 0; i < 6; i++) {
		__u32 instruction = java_instruction(state, i);

		if (instruction == A64_RET)
			return JAVA_NO_FRAME;
		/* add sp, sp, or an unconditional branch */
		if (instruction == A64_POP_RECORD || (instruction & 0xff8003ff) == 0x910003ff ||
		    (instruction & 0x7c000000) == 0x14000000)
			break;
	}
	return JAVA_WHOLE_FRAME;
}
