/*
 * The walk up a user stack. It is written once and compiles both for BPF and for user space; the
 * file that includes it defines the four functions that reach memory, mappings and tables.
 *
 * unwind_step() does a bounded amount of work, so BPF calls it from bpf_loop() and the verifier
 * checks it once, however deep the stack.
 */
#pragma once

#include <stdbool.h>

#include "bpf/unwind_table.h"

#define UNWIND_MAX_FRAMES 512
/* The caller steps at most this often; a walk that has not ended by then is broken. */
#define UNWIND_MAX_STEPS 2048

/* Registers go by DWARF's numbers. AUX is the one other register that a CFA commonly rests on. */
#define UNWIND_REGISTERS 32
#if defined(__TARGET_ARCH_arm64) || defined(__aarch64__)
#define UNWIND_ARM64 1
#define UNWIND_AUX 19
#define UNWIND_FP 29
#define UNWIND_LR 30
#define UNWIND_SP 31
#else
#define UNWIND_AUX 3
#define UNWIND_FP 6
#define UNWIND_SP 7
#endif

/*
 * A frame is one word: a file's id above its offset in that file, an address in code that has no
 * file, or a kernel address as it is. A caller's frame points into its call instruction.
 */
#define FRAME_KERNEL (1ULL << 63)
#define FRAME_ANONYMOUS (1ULL << 62)
#define FRAME_IN_FILE(id, offset) ((__u64)(id) << 32 | (__u32)(offset))

enum unwind_status {
	UNWIND_GOING,
	UNWIND_COMPLETE,
	UNWIND_TRUNCATED,
	UNWIND_BROKEN,
	UNWIND_NEEDS_TABLE, /* the walk can be done again once `code.key` has its table */
};

/* An executable mapping. */
struct unwind_code {
	__u64 start, end;
	__u64 offset; /* in the file, of `start` */
	__u64 key;    /* of the file, or 0 if there is none */
};

struct unwind_walk {
	/* The caller fills these two, then calls unwind_begin(). */
	__u64 pc;
	__u64 registers[UNWIND_REGISTERS];

	struct unwind_code code; /* the mapping of the latest frame */
	__u32 status;
	bool interrupted; /* `pc` is no return address, and every register is known */
	__u32 n_frames;
	__u64 frames[UNWIND_MAX_FRAMES]; /* the leaf first */
};

#define UNWIND_INLINE static inline __attribute__((always_inline))

#ifdef UNWIND_IMPLEMENTATION

static bool unwind_read(void *env, __u64 address, void *ret, __u32 size_bytes);
/* False if nothing executable is mapped at `address`. */
static bool unwind_find_code(void *env, __u64 address, struct unwind_code *ret);
/* NULL if the file has no table yet. */
static void *unwind_find_table(void *env, __u64 key);
/* NULL past the end. */
static const union unwind_block *unwind_table_block(void *table, __u32 index);

UNWIND_INLINE void unwind_begin(struct unwind_walk *walk)
{
	walk->code.start = walk->code.end = 0;
	walk->status = UNWIND_GOING;
	walk->interrupted = true;
	walk->n_frames = 0;
}

#define UNWIND_SEARCH_STEPS 22 /* enough for a table of 256 MB */

UNWIND_INLINE const struct unwind_rule *unwind_find_rule(void *table, __u32 n_blocks, __u32 offset)
{
	const union unwind_block *block;
	__u32 found = 0, rule = 0;

	/* No branch on the comparison, or the verifier would follow every path of the search. */
	for (int bit = UNWIND_SEARCH_STEPS - 1; bit >= 0; bit--) {
		__u32 probe = found + (1U << bit);

		block = probe <= n_blocks ? unwind_table_block(table, probe) : 0;
		if (block)
			found += (__u32)(~((__u64)offset - block->rows.base) >> 63) << bit;
	}
	block = found ? unwind_table_block(table, found) : 0;
	if (!block)
		return 0;

	offset -= block->rows.base;
	for (int i = 0; i < UNWIND_BLOCK_ROWS; i++) {
		if (block->rows.delta[i] == UNWIND_NO_ROW || block->rows.delta[i] > offset)
			break;
		rule = block->rows.rule[i];
	}
	block = unwind_table_block(table, 1 + n_blocks + rule / UNWIND_BLOCK_RULES);
	return block ? &block->rules[rule % UNWIND_BLOCK_RULES] : 0;
}

UNWIND_INLINE __u32 unwind_by_frame_pointer(struct unwind_walk *walk, void *env)
{
	__u64 fp = walk->registers[UNWIND_FP], record[2];

	if (fp < walk->registers[UNWIND_SP] || !unwind_read(env, fp, record, sizeof(record)))
		return UNWIND_BROKEN;
	walk->registers[UNWIND_SP] = fp + sizeof(record);
	walk->registers[UNWIND_FP] = record[0];
	walk->pc = record[1];
	return UNWIND_GOING;
}

UNWIND_INLINE __u32 unwind_by_rule(struct unwind_walk *walk, void *env,
				   const struct unwind_rule *rule)
{
	__u64 cfa = walk->registers[rule->cfa_register % UNWIND_REGISTERS] + rule->cfa_offset;

	if (rule->kind == UNWIND_ROOT)
		return UNWIND_COMPLETE;
	if (rule->kind != UNWIND_REGISTER || rule->ra_place != UNWIND_AT_CFA ||
	    !unwind_read(env, cfa + rule->ra_offset, &walk->pc, sizeof(walk->pc)))
		return UNWIND_BROKEN;
	if (rule->fp_place == UNWIND_AT_CFA)
		unwind_read(env, cfa + rule->fp_offset, &walk->registers[UNWIND_FP], sizeof(__u64));
	walk->registers[UNWIND_SP] = cfa;
	return UNWIND_GOING;
}

UNWIND_INLINE __u32 unwind_frame(struct unwind_walk *walk, void *env)
{
	__u64 pc = walk->pc - !walk->interrupted, frame = FRAME_ANONYMOUS | pc;
	const struct unwind_rule *rule = 0;
	__u32 n = walk->n_frames;

	if ((pc < walk->code.start || pc >= walk->code.end) &&
	    !unwind_find_code(env, pc, &walk->code))
		return UNWIND_BROKEN;

	if (walk->code.key) {
		void *table = unwind_find_table(env, walk->code.key);
		const union unwind_block *first = table ? unwind_table_block(table, 0) : 0;
		__u32 offset = pc - walk->code.start + walk->code.offset;

		if (!first)
			return UNWIND_NEEDS_TABLE;
		frame = FRAME_IN_FILE(first->header.file_id, offset);
		rule = unwind_find_rule(table, first->header.n_row_blocks, offset);
	}

	if (n >= UNWIND_MAX_FRAMES)
		return UNWIND_TRUNCATED;
	walk->frames[n] = frame;
	walk->n_frames = n + 1;
	walk->interrupted = false;

	if (!rule || rule->kind == UNWIND_NO_RULE)
		return unwind_by_frame_pointer(walk, env);
	return unwind_by_rule(walk, env, rule);
}

/* Finds at most one more frame, and sets `status` when the walk has ended. */
UNWIND_INLINE void unwind_step(struct unwind_walk *walk, void *env)
{
	walk->status = unwind_frame(walk, env);
}

#endif
