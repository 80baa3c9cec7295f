/*
 * An unwind table: for each instruction of one file, how to find the caller's frame.
 *
 * It is an array of 64-byte blocks, so that it can be a BPF array as it stands: one header, then
 * the rows in order of file offset, then the distinct rules that the rows name. A row holds until
 * the next row. Offsets before the first row have no rule.
 */
#pragma once

#include <linux/types.h>

enum unwind_kind {
	UNWIND_NO_RULE,	    /* the file says nothing of this code */
	UNWIND_ROOT,	    /* there is no caller */
	UNWIND_REGISTER,    /* CFA = register + cfa_offset */
	UNWIND_DEREF,	    /* CFA = *(register + cfa_offset) + cfa_addend: a realigned stack */
	UNWIND_SIGNAL,	    /* the kernel saved the interrupted registers on the stack */
	UNWIND_UNSUPPORTED, /* the file has a rule that this format cannot hold */
};

/* Where the caller's value of a register is. */
enum unwind_place {
	UNWIND_SAME,   /* still in the register; for the return address, in the link register */
	UNWIND_AT_CFA, /* in memory, at the CFA plus the offset */
	UNWIND_AT_FP,  /* in memory, at this frame's frame pointer plus the offset */
	UNWIND_LOST,
};

struct unwind_rule {
	__u8 kind;
	__u8 cfa_register; /* DWARF's number */
	__u8 ra_place, fp_place, aux_place;
	__u8 unused[7];
	__s32 cfa_offset, cfa_addend;
	__s32 ra_offset, fp_offset, aux_offset;
};

#define UNWIND_BLOCK_ROWS 15
#define UNWIND_BLOCK_RULES 2
#define UNWIND_NO_ROW 0xffff /* the delta of the unused rows at the end of a block */

union unwind_block {
	struct {
		__u32 file_id; /* set by the daemon; frames carry it */
		__u32 n_row_blocks;
		__u32 n_rules;
	} header;
	struct {
		__u32 base; /* a row's file offset is base + delta; the first delta is 0 */
		__u16 delta[UNWIND_BLOCK_ROWS];
		__u16 rule[UNWIND_BLOCK_ROWS];
	} rows;
	struct unwind_rule rules[UNWIND_BLOCK_RULES];
};

_Static_assert(sizeof(union unwind_block) == 64, "a block is one cache line");
