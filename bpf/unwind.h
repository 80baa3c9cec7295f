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

/* Registers go by DWARF's numbers. */
#if defined(__TARGET_ARCH_arm64) || defined(__aarch64__)
#define UNWIND_ARM64 1
#define UNWIND_AUX 19
#define UNWIND_G 28
#define UNWIND_FP 29
#define UNWIND_LR 30
#define UNWIND_SP 31
#else
#define UNWIND_AUX 3
#define UNWIND_FP 6
#define UNWIND_SP 7
#define UNWIND_G 14
#endif
#define UNWIND_RESULT 0 /* of a system call */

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

/* What a walk has of a register. Most that callees save are never needed, so they are not read. */
enum unwind_knowledge {
	UNWIND_HAS_VALUE,
	UNWIND_HAS_ADDRESS,
	UNWIND_HAS_NOTHING,
};

struct unwind_walk {
	/* The caller fills these two, then calls unwind_begin(). */
	__u64 pc;
	__u64 registers[UNWIND_REGISTERS];

	struct unwind_code code; /* the mapping of the latest frame */
	__u32 status;
	bool interrupted; /* `pc` is no return address */
	__u32 n_frames;

	/*
	 * The step's own. It keeps its working values here because the verifier does not track
	 * what a map holds: paths that differ only in these merge, where locals would multiply
	 * them.
	 */
	__u8 knowledge[UNWIND_REGISTERS] __attribute__((aligned(8)));
	struct unwind_rule rule;
	__u64 file_key; /* the last whose table was looked up */
	__u32 file_id;
	__u32 found, last; /* the row blocks that a search has left */
	__u64 cfa, word;
	__u64 recovered[UNWIND_SLOTS];
	__u8 recovered_knowledge[UNWIND_SLOTS];
	/* Where a walk through Go's two stacks left each, and the next callback's frame; or 0. */
	__u64 goroutine_sp, system_sp, callback_sp;

	__u64 frames[UNWIND_MAX_FRAMES]; /* the leaf first */
};

/* A frame stands for one instruction of one table for ever, so its rule can be kept. */
struct unwind_known_rule {
	__u64 frame;
	struct unwind_rule rule;
};

#define UNWIND_INLINE static inline __attribute__((always_inline))

#ifdef UNWIND_IMPLEMENTATION

/*
 * Keeps the compiler from carrying the walk's fields in registers, where the verifier tracks them.
 */
#define UNWIND_FORGET() __asm__ volatile("" ::: "memory")

/* Keeps clang from checking one copy of an index and using another. */
#define UNWIND_PIN(value) __asm__ volatile("" : "+r"(value))

static bool unwind_read(void *env, __u64 address, void *ret, __u32 size_bytes);
/* False if nothing executable is mapped at `address`. */
static bool unwind_find_code(void *env, __u64 address, struct unwind_code *ret);
/* NULL if the file has no table yet. */
static void *unwind_find_table(void *env, __u64 key);
/* NULL past the end. */
static const union unwind_block *unwind_table_block(void *table, __u32 index);

#ifdef UNWIND_CACHES_RULES
/* The frame's place in the cache, which may hold another. */
static struct unwind_known_rule *unwind_rule_place(__u64 frame);
#else
#define unwind_rule_place(frame) ((void *)0)
#endif

#include "bpf/unwind_caller.h"

UNWIND_INLINE void unwind_begin(struct unwind_walk *walk)
{
	walk->code.start = walk->code.end = walk->file_key = 0;
	walk->goroutine_sp = walk->system_sp = walk->callback_sp = 0;
	walk->status = UNWIND_GOING;
	walk->interrupted = true;
	walk->n_frames = 0;
	unwind_know_all(walk, UNWIND_HAS_VALUE);
}

UNWIND_INLINE void unwind_follow_guide(struct unwind_walk *walk, void *table,
				       const union unwind_block *first, __u32 offset)
{
	__u32 stretch = (offset - first->header.guide_offset) >> first->header.stretch_shift % 32;
	__u32 index = stretch / UNWIND_BLOCK_STRETCHES;
	const union unwind_block *block;
	__u64 place = stretch % UNWIND_BLOCK_STRETCHES;

	walk->found = 0;
	walk->last = first->header.n_row_blocks;
	if (offset < first->header.guide_offset || index >= first->header.n_guide_blocks)
		return;
	block = unwind_table_block(table, unwind_guide_start(first) + index);
	UNWIND_PIN(place);
	if (block && place < UNWIND_BLOCK_STRETCHES) {
		walk->found = block->guide[place];
		walk->last = block->guide[place + 1];
	}
}

/* Sets `rule` to the one for a file offset. `first` is the table's header. */
UNWIND_INLINE void unwind_find_rule(struct unwind_walk *walk, void *table,
				    const union unwind_block *first, __u32 offset)
{
	const union unwind_block *block;
	__u32 rule;

	walk->rule.kind = UNWIND_NO_RULE;
	unwind_follow_guide(walk, table, first, offset);
	for (int step = 0; step < UNWIND_SEARCH_BITS; step++) {
		UNWIND_FORGET();
		if (walk->found >= walk->last)
			break;

		__u32 middle = (walk->found + walk->last + 1) / 2;

		block = unwind_table_block(table, middle);
		if (block && block->rows.base <= offset)
			walk->found = middle;
		else
			walk->last = middle - 1;
	}
	UNWIND_FORGET();
	block = walk->found ? unwind_table_block(table, walk->found) : 0;
	if (!block)
		return;

	offset -= block->rows.base;
	if (offset >= UNWIND_NO_ROW)
		offset = UNWIND_NO_ROW - 1;
	for (int i = 0; i < UNWIND_BLOCK_ROWS && block->rows.delta[i] <= offset; i++)
		walk->found = block->rows.rule[i];
	UNWIND_FORGET();
	rule = walk->found;
	block = unwind_table_block(table,
				   1 + first->header.n_row_blocks + rule / UNWIND_BLOCK_RULES);
	if (block)
		walk->rule = block->rules[rule % UNWIND_BLOCK_RULES];
}

/* Sets `file_id` to that of the latest frame's file. Returns false if it has no table yet. */
UNWIND_INLINE bool unwind_find_file(struct unwind_walk *walk, void *env)
{
	if (walk->file_key == walk->code.key)
		return true;

	void *table = unwind_find_table(env, walk->code.key);
	const union unwind_block *first = table ? unwind_table_block(table, 0) : 0;

	if (!first)
		return false;
	walk->file_key = walk->code.key;
	walk->file_id = first->header.file_id;
	return true;
}

/*
 * Returns false if the table has just been taken away. Only callers are cached: they come again and
 * again, and an interrupted instruction seldom does.
 */
UNWIND_INLINE bool unwind_recall_rule(struct unwind_walk *walk, void *env, __u64 frame)
{
	struct unwind_known_rule *known = walk->interrupted ? 0 : unwind_rule_place(frame);

	if (known && known->frame == frame) {
		walk->rule = known->rule;
		return true;
	}

	void *table = unwind_find_table(env, walk->code.key);
	const union unwind_block *first = table ? unwind_table_block(table, 0) : 0;

	if (!first)
		return false;
	unwind_find_rule(walk, table, first, (__u32)frame);
	if (known)
		*known = (struct unwind_known_rule){ frame, walk->rule };
	return true;
}

UNWIND_INLINE __u32 unwind_frame(struct unwind_walk *walk, void *env)
{
	__u64 pc = walk->pc - !walk->interrupted, n;

	if ((pc < walk->code.start || pc >= walk->code.end) &&
	    !unwind_find_code(env, pc, &walk->code))
		return UNWIND_BROKEN;

	UNWIND_FORGET();
	n = walk->n_frames;
	if (n >= UNWIND_MAX_FRAMES)
		return UNWIND_TRUNCATED;
	if (walk->code.key) {
		if (!unwind_find_file(walk, env))
			return UNWIND_NEEDS_TABLE;
		UNWIND_FORGET();
		walk->frames[n] =
			FRAME_IN_FILE(walk->file_id, pc - walk->code.start + walk->code.offset);
		if (!unwind_recall_rule(walk, env, walk->frames[n]))
			return UNWIND_NEEDS_TABLE;
	} else {
		walk->frames[n] = FRAME_ANONYMOUS | pc;
		walk->rule.kind = UNWIND_NO_RULE;
	}
	UNWIND_FORGET();
	walk->n_frames++;
	return unwind_to_caller(walk, env);
}

/* Finds at most one more frame, and sets `status` when the walk has ended. */
UNWIND_INLINE void unwind_step(struct unwind_walk *walk, void *env)
{
	walk->status = unwind_frame(walk, env);
}

#endif
