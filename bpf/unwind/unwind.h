/*
 * The unwinder for user stacks. It compiles both for BPF and for user space. The file that includes
 * it defines the four functions that read memory, mappings and tables.
 *
 * unwind_step() does a bounded amount of work, so BPF calls it from bpf_loop() and the verifier
 * checks it once, however deep the stack.
 */
#pragma once

#include <stdbool.h>

#include "bpf/unwind/unwind_table.h"

#define UNWIND_MAX_FRAMES 512
/* The caller steps at most this often; a walk that has not ended by then is broken. */
#define UNWIND_MAX_STEPS 2048

/* Registers are identified by their DWARF numbers. */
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

/*
 * What a runtime makes of a frame in code that has no file, or whose rule is UNWIND_GENERATED. The
 * walk's `word` starts as the frame that it would be without the runtime.
 */
enum unwind_jit {
	UNWIND_JIT_UNKNOWN,
	UNWIND_JIT_RULE,   /* it has set the walk's `word` to the frame, and its `rule` */
	UNWIND_JIT_NAMED,  /* it has set only `word` */
	UNWIND_JIT_BROKEN, /* the code is its own, but the registers are not those of a frame */
	UNWIND_JIT_MOVED,  /* the code is a copy, and it has set `pc` to the original */
};

/* For code that was copied from a file to anonymous memory: what its `offset` means. */
enum unwind_landmark {
	UNWIND_PLACED,	   /* `offset` is the file offset, as for any other mapping */
	UNWIND_FILE_START, /* `offset` is the address of the file's first mapping */
	UNWIND_FIRST_CODE, /* `offset` is the address of its first segment of code */
};

/* An executable mapping. */
struct unwind_code {
	__u64 start, end;
	__u64 offset; /* in the file, of `start` */
	__u64 key;    /* of the file, or 0 if there is none */

	/* For anonymous memory that has taken the place of a file's code: see remapped.bpf.h. */
	__u32 landmark;
	__u32 is_shared; /* as is the code of a compiler that writes it through a second mapping */
	__u64 file_start, file_end; /* of a mapping that still is the file's, or 0 */
};

/* How a register is known. Most saved ones are never needed, so only their address is kept. */
enum unwind_knowledge {
	UNWIND_HAS_VALUE,
	UNWIND_HAS_ADDRESS,
	UNWIND_HAS_NOTHING,
};

/* The state of unwind_scan.h. Stack offsets are relative to the frame's stack pointer. */
struct unwind_scan {
	__u64 env; /* a field, since 6.1 refuses an unused argument that clang leaves unset */
	__u64 pc;
	__u64 exit; /* the furthest target of the conditional jumps passed, or 0 */
	__s32 sp;
	__s32 written; /* the stack below this offset is written before it is read */
	__s32 saved_at[UNWIND_SLOTS];
	bool has_record;      /* the frame pointer points to a plausible frame record */
	bool sp_is_uncertain; /* it was derived from a frame record */
	bool is_needed;	      /* even at a return address */
	bool has_called;

	/* The current x86-64 instruction. */
	bool is_16_bit;
	__u8 length, rex, form, modrm;
	__u16 opcode;
	__s32 immediate;
	__u8 bytes[32];
};

struct unwind_walk {
	/* The caller fills these two, then calls unwind_begin(). */
	__u64 pc;
	__u64 registers[UNWIND_REGISTERS];

	struct unwind_code code; /* the mapping of the latest frame */
	__u32 status;
	bool interrupted; /* `pc` is not a return address */
	__u32 n_frames;

	/*
	 * Private to unwind_step(). Its working values live here because the verifier does not
	 * track what a map holds: paths that differ only in these merge, where locals would
	 * multiply them.
	 */
	__u8 knowledge[UNWIND_REGISTERS] __attribute__((aligned(8)));
	struct unwind_rule rule;
	__u64 file_key; /* of the last file whose table was looked up */
	__u32 file_id;
	bool file_lacks_rules;
	__u32 found, last; /* the bounds of the binary search of row blocks */
	__u64 cfa, word;
	__u64 recovered[UNWIND_SLOTS];
	__u8 recovered_knowledge[UNWIND_SLOTS];
	/*
	 * For Go: the saved position in each of its two stacks, and the next callback's frame; or
	 * 0.
	 */
	__u64 goroutine_sp, system_sp, callback_sp;
	bool by_record; /* the latest frame was found by a frame pointer */
	__u32 n_scanned;
	struct unwind_scan scan;

	__u64 frames[UNWIND_MAX_FRAMES];	 /* the leaf first */
	__u32 stack_pointers[UNWIND_MAX_FRAMES]; /* the low half of each frame's */
};

/* A frame always means the same instruction of the same table, so its rule can be cached. */
struct unwind_cached_rule {
	__u64 frame;
	struct unwind_rule rule;
};

#define UNWIND_INLINE static inline __attribute__((always_inline))

/* In BPF this makes a global function, which the verifier checks only once. */
#ifdef __bpf__
#define UNWIND_NOINLINE __attribute__((noinline))
#else
#define UNWIND_NOINLINE static __attribute__((unused))
#endif

/*
 * Keeps the compiler from carrying the walk's fields in registers, where the verifier tracks them.
 */
#define UNWIND_BARRIER() __asm__ volatile("" ::: "memory")

/* Keeps clang from checking one copy of an index and using another. */
#define UNWIND_BARRIER_VAR(value) __asm__ volatile("" : "+r"(value))

/*
 * Finds the file offset of remapped code from the segments in the table's header. It clears `key`
 * if the code turns out not to be from that file.
 */
UNWIND_INLINE void unwind_place_copy(struct unwind_code *code, const union unwind_block *first)
{
	const struct unwind_segment *segments = first->header.segments;
	__u64 base =
		code->offset - (code->landmark == UNWIND_FIRST_CODE ? segments[0].distance : 0);

	code->landmark = UNWIND_PLACED;
	for (int i = 0; i < UNWIND_SEGMENTS; i++) {
		__u64 start = base + segments[i].distance;

		if (segments[i].size_bytes && start < code->end &&
		    code->start < start + segments[i].size_bytes) {
			code->offset = code->start - start + segments[i].offset;
			return;
		}
	}
	code->offset = code->key = 0;
}

#ifdef UNWIND_IMPLEMENTATION

static bool unwind_read(void *env, __u64 address, void *ret, __u32 size_bytes);
/*
 * False if nothing executable is mapped at `address`. Remapped code gets its file offset here, if
 * its file has a table.
 */
static bool unwind_find_code(void *env, __u64 address, struct unwind_code *ret);
/* NULL if the file has no table yet. */
static void *unwind_find_table(void *env, __u64 key);
/* NULL past the end. */
static const union unwind_block *unwind_table_block(void *table, __u32 index);

#ifdef UNWIND_CACHES_RULES
/* Returns the frame's slot in the rule cache, which may hold another frame. */
static struct unwind_cached_rule *unwind_rule_cache_slot(__u64 frame);
#else
#define unwind_rule_cache_slot(frame) ((void *)0)
#endif

#ifdef UNWIND_ASKS_RUNTIMES
/* Returns an `enum unwind_jit`. */
static int unwind_jit_frame(struct unwind_walk *walk, void *env);
#else
#define unwind_jit_frame(walk, env) ((void)(env), UNWIND_JIT_UNKNOWN)
#endif

#include "bpf/unwind/unwind_caller.h"
#include "bpf/unwind/unwind_scan.h"

UNWIND_INLINE void unwind_begin(struct unwind_walk *walk)
{
	walk->code.start = walk->code.end = walk->file_key = 0;
	walk->goroutine_sp = walk->system_sp = walk->callback_sp = 0;
	walk->n_scanned = 0;
	walk->status = UNWIND_GOING;
	walk->interrupted = true;
	walk->n_frames = 0;
	unwind_know_all(walk, UNWIND_HAS_VALUE);
}

UNWIND_INLINE void unwind_follow_guide(struct unwind_walk *walk, void *table,
				       const union unwind_block *first, __u32 offset)
{
	__u32 bucket = (offset - first->header.guide_offset) >> first->header.bucket_shift % 32;
	__u32 index = bucket / UNWIND_BLOCK_BUCKETS;
	const union unwind_block *block;
	__u64 place = bucket % UNWIND_BLOCK_BUCKETS;

	walk->found = 0;
	walk->last = first->header.n_row_blocks;
	if (offset < first->header.guide_offset || index >= first->header.n_guide_blocks)
		return;
	block = unwind_table_block(table, unwind_guide_start(first) + index);
	UNWIND_BARRIER_VAR(place);
	if (block && place < UNWIND_BLOCK_BUCKETS) {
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
		UNWIND_BARRIER();
		if (walk->found >= walk->last)
			break;

		__u32 middle = (walk->found + walk->last + 1) / 2;

		block = unwind_table_block(table, middle);
		if (block && block->rows.base <= offset)
			walk->found = middle;
		else
			walk->last = middle - 1;
	}
	UNWIND_BARRIER();
	block = walk->found ? unwind_table_block(table, walk->found) : 0;
	if (!block)
		return;

	offset -= block->rows.base;
	if (offset >= UNWIND_NO_ROW)
		offset = UNWIND_NO_ROW - 1;
	for (int i = 0; i < UNWIND_BLOCK_ROWS && block->rows.delta[i] <= offset; i++)
		walk->found = block->rows.rule[i];
	UNWIND_BARRIER();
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
	walk->file_lacks_rules = !first->header.n_row_blocks;
	return true;
}

/*
 * Returns false if the table has just been unloaded. Only return addresses are cached: they recur,
 * and an interrupted instruction seldom does.
 */
UNWIND_INLINE bool unwind_find_rule_cached(struct unwind_walk *walk, void *env, __u64 frame)
{
	struct unwind_cached_rule *known = walk->interrupted ? 0 : unwind_rule_cache_slot(frame);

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
		*known = (struct unwind_cached_rule){ frame, walk->rule };
	return true;
}

/*
 * In code with no rule, the frame pointer can still be a caller's, and following it would skip
 * frames. So the code is scanned first, with two exceptions: a chain of frames that a JIT compiler
 * has linked, and a return address in a file, whose code was analysed more thoroughly when its
 * table was built.
 *
 * Neither holds for .NET, whose small methods keep no frame pointer. Its code is in shared memory,
 * or in a file that could not be analysed. No callee there pops its arguments.
 */
UNWIND_INLINE void unwind_scan_for_rule(struct unwind_walk *walk, void *env)
{
	struct unwind_scan *scan = &walk->scan;

	scan->has_record = unwind_read_record(walk, env);
	scan->is_needed = walk->code.key ? walk->file_lacks_rules : walk->code.is_shared;
	UNWIND_BARRIER();
	scan->sp_is_uncertain = !walk->interrupted && walk->by_record && !scan->is_needed;
	UNWIND_BARRIER();
	if (walk->knowledge[UNWIND_SP] != UNWIND_HAS_VALUE ||
	    (walk->code.key && !walk->interrupted && !scan->is_needed) ||
	    (scan->sp_is_uncertain && scan->has_record &&
	     walk->word - walk->code.start < walk->code.end - walk->code.start))
		return;
	scan->env = (__u64)env;
	unwind_scan(walk);
}

/* Lets the runtime replace the latest frame and its rule. Returns an `enum unwind_jit`. */
UNWIND_INLINE int unwind_ask_runtime(struct unwind_walk *walk, void *env)
{
	walk->word = walk->frames[walk->n_frames % UNWIND_MAX_FRAMES];

	int verdict = unwind_jit_frame(walk, env);

	UNWIND_BARRIER();
	if (verdict != UNWIND_JIT_UNKNOWN)
		walk->frames[walk->n_frames % UNWIND_MAX_FRAMES] = walk->word;
	if (verdict != UNWIND_JIT_RULE)
		walk->rule.kind = UNWIND_NO_RULE;
	return verdict;
}

UNWIND_INLINE __u32 unwind_frame(struct unwind_walk *walk, void *env)
{
	__u64 pc = walk->pc - !walk->interrupted, n;

	if (pc < walk->code.start || pc >= walk->code.end) {
		if (!unwind_find_code(env, pc, &walk->code))
			return UNWIND_BROKEN;
		if (walk->code.landmark != UNWIND_PLACED)
			return UNWIND_NEEDS_TABLE;
	}

	UNWIND_BARRIER();
	n = walk->n_frames;
	if (n >= UNWIND_MAX_FRAMES)
		return UNWIND_TRUNCATED;
	walk->stack_pointers[n] = walk->registers[UNWIND_SP];
	if (walk->code.key) {
		if (!unwind_find_file(walk, env))
			return UNWIND_NEEDS_TABLE;
		UNWIND_BARRIER();
		walk->frames[n] =
			FRAME_IN_FILE(walk->file_id, pc - walk->code.start + walk->code.offset);
		if (!unwind_find_rule_cached(walk, env, walk->frames[n]))
			return UNWIND_NEEDS_TABLE;
	} else {
		walk->frames[n] = FRAME_ANONYMOUS | pc;
		walk->rule.kind = UNWIND_GENERATED;
	}
	UNWIND_BARRIER();
	if (walk->rule.kind == UNWIND_GENERATED) {
		int verdict = unwind_ask_runtime(walk, env);

		if (verdict == UNWIND_JIT_BROKEN || verdict == UNWIND_JIT_MOVED)
			return verdict == UNWIND_JIT_MOVED ? UNWIND_GOING : UNWIND_BROKEN;
	}
	UNWIND_BARRIER();
	walk->n_frames++;
	if (walk->rule.kind == UNWIND_NO_RULE)
		unwind_scan_for_rule(walk, env);
	UNWIND_BARRIER();
	walk->by_record = walk->rule.kind == UNWIND_NO_RULE;
	return unwind_to_caller(walk, env);
}

/* Finds at most one more frame, and sets `status` when the walk has ended. */
UNWIND_INLINE void unwind_step(struct unwind_walk *walk, void *env)
{
	walk->status = unwind_frame(walk, env);
}

#endif
