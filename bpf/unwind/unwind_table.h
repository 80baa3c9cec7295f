/*
 * An unwind table: for each instruction of one file, how to find the caller's frame.
 *
 * It is an array of 64-byte blocks, so that it can be loaded into a BPF array unchanged: one
 * header, then the rows in order of file offset, then the distinct rules that the rows index, then
 * a guide. A row holds until the next row. Offsets before the first row have no rule.
 *
 * A probe runs with cold caches, where each step of a binary search costs as much as the rest of a
 * frame. The guide is an index that leaves two or three steps: it cuts the code into equal buckets,
 * and holds the row block in which each begins. A small table has no guide.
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

	/* For Go's runtime. In the first two, `operand` is the offset of `curg` in struct m. */
	UNWIND_GO_SYSTEM,    /* the frame continues at the goroutine's saved stack pointer */
	UNWIND_GO_MORESTACK, /* the caller is the goroutine's saved state */
	UNWIND_GO_INJECTED,  /* a faked call: no call precedes its return address */
	/* The frame is on the system stack. The outer callback's address is `operand` bytes in. */
	UNWIND_GO_CALLBACK,

	/* A JIT compiler made this code when its runtime was built, so that runtime is asked. */
	UNWIND_GENERATED,
};

/* The registers that the unwinder recovers for each caller, besides the stack pointer. */
enum unwind_slot {
	UNWIND_SLOT_RA,	 /* the return address */
	UNWIND_SLOT_FP,	 /* rbp, x29 */
	UNWIND_SLOT_AUX, /* rbx, x19: the only other common base for a CFA */
	UNWIND_SLOT_G,	 /* r14, x28: Go's current goroutine */
	UNWIND_SLOTS,
};

enum unwind_place {
	UNWIND_SAME,	    /* unchanged; never used for the return address */
	UNWIND_AT_CFA,	    /* in memory, at the CFA plus the offset */
	UNWIND_AT_REGISTER, /* in memory, at the base register plus the offset */
	UNWIND_IN_REGISTER, /* in the base register */
	UNWIND_LOST,
};

/* Registers are identified by their DWARF numbers. */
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

/* A table can be searched only if its number of row blocks fits in this many bits. */
#define UNWIND_SEARCH_BITS 20

#define UNWIND_BLOCK_ROWS 15
#define UNWIND_BLOCK_RULES 2
#define UNWIND_BLOCK_BUCKETS 15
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
		__u32 guide_offset; /* where the first bucket begins */
		__u32 bucket_shift; /* log2 of a bucket's size */
		struct unwind_segment segments[UNWIND_SEGMENTS];
	} header;
	struct {
		__u32 base; /* a row's file offset is base + delta; the first delta is 0 */
		__u16 delta[UNWIND_BLOCK_ROWS];
		__u16 rule[UNWIND_BLOCK_ROWS];
	} rows;
	struct unwind_rule rules[UNWIND_BLOCK_RULES];
	__u32 guide[UNWIND_BLOCK_BUCKETS + 1]; /* the last is also the next block's first */
};

static inline __attribute__((always_inline)) __u64
unwind_guide_start(const union unwind_block *first)
{
	return 1ULL + first->header.n_row_blocks +
	       (first->header.n_rules + (UNWIND_BLOCK_RULES - 1ULL)) / UNWIND_BLOCK_RULES;
}

_Static_assert(sizeof(union unwind_block) == 64, "a block is one cache line");
