/*
 * How much of its frame a method has, where a sample interrupts its entry or its return. HotSpot's
 * compilers emit only a few sequences there.
 */
#pragma once

#include "bpf/runtimes/java_layout.h"

#define JAVA_PROLOGUE_BYTES 64
#define PUSH_RBP 0x55

/* The interpreter keeps its position in r13. At a method's entry that has the caller's stack
 * pointer. */
#define JAVA_RAX 0
#define JAVA_METHOD_REGISTER 3
#define JAVA_POSITION 13
#define JAVA_MAX_ENTRY_BYTES 4096 /* of arguments and locals */

enum java_frame_state {
	JAVA_NO_FRAME, /* the return address is at the stack pointer */
	JAVA_PUSHED,   /* and rbp is below it */
	JAVA_UNSAVED,  /* the frame has its size, but rbp is not in it yet */
	JAVA_WHOLE_FRAME,
};

UNWIND_INLINE void java_set_rule(struct unwind_walk *walk, __u32 base, __s32 cfa_offset,
				 bool has_saved_fp)
{
	walk->rule = (struct unwind_rule){
		.kind = UNWIND_REGISTER,
		.cfa_register = base,
		.cfa_offset = cfa_offset,
		.place = { UNWIND_AT_CFA, has_saved_fp ? UNWIND_AT_CFA : UNWIND_SAME, UNWIND_LOST,
			   UNWIND_LOST },
		.offset = { -8, -16 },
	};
}

UNWIND_NOINLINE int java_is_code(const struct jit_walk *jit, __u64 address)
{
	return jit && java_heap_of(java_layout_of(jit), address) < JAVA_HEAPS;
}

/*
 * For an adapter, or the interpreter before it has a frame. They move the return address through
 * rax to make room below it. Returns false if it is in neither place.
 */
UNWIND_NOINLINE int java_set_entry_rule(const struct jit_walk *jit, struct unwind_walk *walk)
{
	if (!jit || !walk)
		return false;

	__u64 sp = walk->registers[UNWIND_SP], room = walk->registers[JAVA_POSITION] - sp;
	bool has_sender = room <= JAVA_MAX_ENTRY_BYTES;
	bool is_in_rax = has_sender && java_is_code(jit, walk->registers[JAVA_RAX]);

	java_set_rule(walk, UNWIND_SP, has_sender && (room || is_in_rax) ? room : 8, false);
	walk->rule.place[UNWIND_SLOT_RA] = is_in_rax ? UNWIND_IN_REGISTER : UNWIND_AT_REGISTER;
	walk->rule.base[UNWIND_SLOT_RA] = is_in_rax ? JAVA_RAX : UNWIND_SP;
	walk->rule.offset[UNWIND_SLOT_RA] = 0;
	return is_in_rax || java_is_code(jit, java_pointer(jit, sp));
}

UNWIND_INLINE __u32 java_code_word(const struct java_state *state, __u64 at)
{
	UNWIND_BARRIER_VAR(at);

	const __u8 *code = &state->code[at % JAVA_PROLOGUE_BYTES];

	return code[0] | code[1] << 8 | code[2] << 16;
}

/* `pc` is this many bytes after the method's verified entry. */
UNWIND_NOINLINE int java_prologue_state(struct java_state *state, const struct jit_walk *jit,
					__u64 at)
{
	__u64 sub = 0;

	if (!state || !jit ||
	    !java_read(jit, state->places[JAVA_ENTRY], state->code, sizeof(state->code)))
		return JAVA_WHOLE_FRAME;
	/* sub $N, %rsp */
	while (sub < JAVA_PROLOGUE_BYTES && (java_code_word(state, sub) & ~0x200) != 0xec8148)
		sub++;

	bool has_link = sub >= 4 && java_code_word(state, sub - 3) == 0xec8b48; /* mov %rsp, %rbp */
	__u64 pushed = sub - (has_link ? 3 : 0);
	bool pushes = pushed && (__u8)java_code_word(state, pushed - 1) == PUSH_RBP;

	if (sub == JAVA_PROLOGUE_BYTES)
		return JAVA_WHOLE_FRAME;
	if (at <= sub)
		return pushes && at >= pushed ? JAVA_PUSHED : JAVA_NO_FRAME;
	/* The `sub` has 4 or 7 bytes, and the store of rbp comes next. */
	return !pushes && at <= sub + 7 ? JAVA_UNSAVED : JAVA_WHOLE_FRAME;
}

/* The length of an instruction that can lie between `pop %rbp` and `ret`, or 0. */
UNWIND_NOINLINE __u64 java_return_check_bytes(__u32 word)
{
	switch (word) {
	case 0x673b49: /* cmp N(%r15), %rsp */
	case 0x578b4d: /* mov N(%r15), %r10 */
		return 4;
	case 0xa73b49:
	case 0x978b4d:
		return 7;
	case 0x028541: /* test %eax, (%r10) */
		return 3;
	case 0x7f8349: /* cmpq $0, N(%r15) */
		return 5;
	case 0x7f8149:
		return 8;
	}
	/* ja or jne */
	return (word & 0xfdff) == 0x850f ? 6 : 0;
}

UNWIND_NOINLINE int java_epilogue_state(struct java_state *state, const struct jit_walk *jit,
					__u64 pc)
{
	__u64 at = 0;

	if (!state || !jit || !java_read(jit, pc, state->code, 24))
		return JAVA_WHOLE_FRAME;
	if (state->code[0] == 0x5d) /* pop %rbp */
		return JAVA_PUSHED;
	for (int i = 0; i < 2; i++)
		at += java_return_check_bytes(java_code_word(state, at));
	return (__u8)java_code_word(state, at) == 0xc3 ? JAVA_NO_FRAME : JAVA_WHOLE_FRAME;
}
