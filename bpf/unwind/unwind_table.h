/*
 * An unwind table: for each instruction of one file, how to find the caller's frame.
 *
 * It is an array of 64-byte blocks, so that it can be a BPF array as it stands: one header, then
 * the rows in order of file offset, then the distinct rules that the rows name, then a guide. A row
 * holds until the next row. Offsets before the first row have no rule.
 *
 * A probe runs with cold caches, where each step of a search takes as long as a whole frame does
 * otherwise. The guide leaves it two or three: it cuts the code into equal stretches, and has the
 * row block in which each begins. A small table has none.
 */
#pragma once

#include <linux/types.h>

/* The CFA is the caller's stack pointer. Unless a kind says otherwise, it is register + offset. */
enum unwind_kind {
	UNWIND_NO_RULE,	    /* nothing is known of this code */
	UNWIND_UNSUPPORTED, /* the file has a rule that this format cannot hold */
	UNWIND_ROOT,	    /* there is no caller */
	UNWIND_REGISTER,
	UNWIND_DEREF,  /* CFA = *(register + offset) + operand: a realigned stack */
	UNWIND_SIGNAL, /* the kernel saved the interrupted registers on the stack */
	UNWIND_CLONE,  /* just after clone(): a root in the child, to which it returned 0 */
	UNWIND_SWITCH, /* the caller may be on another stack */

	/* Go's runtime. In the first two, the operand is the offset of `curg` in its struct m. */
	UNWIND_GO_SYSTEM,    /* the frame itself is where the thread's goroutine was left */
	UNWIND_GO_MORESTACK, /* the caller is the goroutine's saved state */
	UNWIND_GO_INJECTED,  /* the call is faked, and returns to an instruction after no call */
	/* The frame is on the system stack, with the outer callback's place `operand` bytes in. */
	UNWIND_GO_CALLBACK,
};

/* What a walk recovers of each caller, beside its stack pointer. */
enum unwind_slot {
	UNWIND_SLOT_RA,	 /* the return address */
	UNWIND_SLOT_FP,	 /* rbp, x29 */
	UNWIND_SLOT_AUX, /* rbx, x19: the one other register that a CFA commonly rests on */
	UNWIND_SLOT_G,	 /* r14, x28: Go's current goroutine */
	UNWIND_SLOTS,
};

enum unwind_place {
	UNWIND_SAME,	    /* untouched; never said of the return address */
	UNWIND_AT_CFA,	    /* in memory, at the CFA plus the offset */
	UNWIND_AT_REGISTER, /* in memory, at the base register plus the offset */
	UNWIND_IN_REGISTER, /* in the base register */
	UNWIND_LOST,
};

/* Registers go by DWARF's numbers. */
struct unwind_rule {
	__u8 kind;
	__u8 cfa_register;
	__s16 operand;
	__s32 cfa_offset;
	__u8 place[UNWIND_SLOTS];
	__u8 base[UNWIND_SLOTS];
	__s32 offset[UNWIND_SLOTS];
};

#define UNWIND_REGISTERS 32

/* A table of more row blocks than this many bits can count cannot be searched. */
#define UNWIND_SEARCH_BITS 20

#define UNWIND_BLOCK_ROWS 15
#define UNWIND_BLOCK_RULES 2
#define UNWIND_BLOCK_STRETCHES 15
#define UNWIND_NO_ROW 0xffff /* the delta of the unused rows at the end of a block */

/* A segment of code, as a loader maps it. */
struct unwind_segment {
	__u32 distance; /* from the start of the file's first mapping */
	__u32 offset, size_bytes;
};

#define UNWIND_SEGMENTS 3

union unwind_block {
	struct {
		__u32 file_id; /* set by the daemon; frames carry it */
		__u32 n_row_blocks;
		__u32 n_rules;
		__u32 n_guide_blocks;
		__u32 guide_offset;  /* where the first stretch begins */
		__u32 stretch_shift; /* of each one's length */
		struct unwind_segment segments[UNWIND_SEGMENTS];
	} header;
	struct {
		__u32 base; /* a row's file offset is base + delta; the first delta is 0 */
		__u16 delta[UNWIND_BLOCK_ROWS];
		__u16 rule[UNWIND_BLOCK_ROWS];
	} rows;
	struct unwind_rule rules[UNWIND_BLOCK_RULES];
	__u32 guide[UNWIND_BLOCK_STRETCHES + 1]; /* the last is also the next block's first */
};

static inline __attribute__((always_inline)) __u64
unwind_guide_start(const union unwind_block *first)
{
	return 1ULL + first->header.n_row_blocks +
	       (first->header.n_rules + (UNWIND_BLOCK_RULES - 1ULL)) / UNWIND_BLOCK_RULES;
}

_Static_assert(sizeof(union unwind_block) == 64, "a block is one cache line");
