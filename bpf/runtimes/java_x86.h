/*
 * HotSpot's frames and calling sequences on x86-64. Its compilers emit only a few sequences at a
 * method's entry and return, so the code shows how much of its frame a method has.
 */
#pragma once

#include "bpf/runtimes/java_layout.h"

#define PUSH_RBP 0x55

#define JAVA_RAX 0
#define JAVA_METHOD_REGISTER 3
#define JAVA_POSITION 13 /* the interpreter's, in the method's bytecodes */

/* The words of an interpreted frame, from the lowest up to the one below its frame pointer. */
struct java_interpreted {
	__u64 bytecode, locals, cache, profile, mirror, method, last_sp, sender_sp;
};

UNWIND_INLINE void java_set_frame_rule(struct unwind_walk *walk, int has, __u64 words)
{
	java_set_rule(walk, UNWIND_SP,
		      has == JAVA_NO_FRAME ? 8 :
		      has == JAVA_PUSHED   ? 16 :
					     8 * words,
		      has == JAVA_PUSHED || has == JAVA_WHOLE_FRAME);
}

/* At a method's entry, this has the caller's stack pointer. */
UNWIND_INLINE __u64 java_sender(const struct jit_walk *jit JAVA_UNUSED,
				const struct unwind_walk *walk)
{
	return walk->registers[JAVA_POSITION];
}

/* Whether a frame with that `last_sp` is just beginning or ending a call. */
UNWIND_INLINE bool java_is_calling(const struct unwind_walk *walk, __u64 last_sp)
{
	return walk->registers[JAVA_POSITION] == last_sp ||
	       walk->registers[UNWIND_SP] + 16 >= last_sp;
}

/* An interpreted frame is pushed word by word. `depth` is how much of it is there. */
UNWIND_INLINE bool java_is_unfinished(__u64 depth)
{
	return depth < sizeof(struct java_interpreted);
}

UNWIND_INLINE bool java_is_sender(__u64 sender_sp, __u64 fp)
{
	return sender_sp > fp;
}

/* How many words a caller has below its frame. */
UNWIND_INLINE __u64 java_call_words(const struct jit_walk *jit JAVA_UNUSED,
				    const struct unwind_walk *walk JAVA_UNUSED)
{
	return 0;
}

/*
 * For an adapter, or the interpreter before it has a frame. They move the return address through
 * rax to make room below it. Returns false if it is in neither place.
 */
UNWIND_NOINLINE int java_set_entry_rule(const struct jit_walk *jit, struct unwind_walk *walk)
{
	if (!jit || !walk)
		return false;

	__u64 sp = walk->registers[UNWIND_SP], room = java_sender(jit, walk) - sp;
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
