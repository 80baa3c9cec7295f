/*
 * Finds a rule for code that has none, by decoding forward from the frame's instruction to a return
 * and counting what is pushed and popped on the way. A part of bpf/unwind/unwind.h.
 *
 * Every path through a function leaves the stack as the others do, so one path is enough. The scan
 * gives up at any instruction that it does not know, and the walk then follows the frame pointer.
 * It never searches the stack for a return address: it computes where that must be.
 */
#pragma once

/* The most instructions that are decoded for one frame, and for one walk. */
#define SCAN_FRAME_STEPS 64
#define SCAN_WALK_STEPS 1024

enum scan_result {
	SCAN_GOING,
	SCAN_RETURNS,
	SCAN_GIVES_UP,
};

/* The slot of a register that the walk follows, or UNWIND_SLOTS. */
UNWIND_INLINE __u32 scan_slot(__u32 number)
{
#ifdef UNWIND_ARM64
	if (number == UNWIND_LR)
		return UNWIND_SLOT_RA;
#endif
	return number == UNWIND_FP  ? UNWIND_SLOT_FP :
	       number == UNWIND_AUX ? UNWIND_SLOT_AUX :
	       number == UNWIND_G   ? UNWIND_SLOT_G :
				      UNWIND_SLOTS;
}

UNWIND_INLINE void scan_overwrite(struct unwind_walk *walk, __u32 number)
{
	__u64 slot = scan_slot(number);

	UNWIND_BARRIER_VAR(slot);
	if (slot < UNWIND_SLOTS)
		walk->rule.place[slot] = UNWIND_LOST;
	UNWIND_BARRIER();
}

/* Here and below, `at` is relative to the frame's stack pointer. */
UNWIND_INLINE void scan_store(struct unwind_walk *walk, __u32 number, __s32 at)
{
	__u64 slot = scan_slot(number);

	UNWIND_BARRIER_VAR(slot);
	if (slot < UNWIND_SLOTS && walk->rule.place[slot] == UNWIND_SAME)
		walk->scan.saved_at[slot] = at;
	UNWIND_BARRIER();
}

UNWIND_INLINE void scan_load(struct unwind_walk *walk, __u32 number, __s32 at)
{
	__u64 slot = scan_slot(number);

	UNWIND_BARRIER_VAR(slot);
	if (slot < UNWIND_SLOTS) {
		walk->rule.offset[slot] = at;
		walk->rule.place[slot] = at == walk->scan.saved_at[slot] ? UNWIND_SAME :
					 at >= walk->scan.written	 ? UNWIND_AT_REGISTER :
									   UNWIND_LOST;
	}
	UNWIND_BARRIER();
}

UNWIND_INLINE void scan_move_sp(struct unwind_scan *scan, __s32 bytes)
{
	scan->sp = (__u32)scan->sp + bytes;
	if (scan->sp > scan->written)
		scan->written = scan->sp;
	scan->exit = 0;
	UNWIND_BARRIER();
}

/* The scan falls through a conditional jump, but keeps its target as a way out of a loop. */
UNWIND_INLINE __u32 scan_jump(struct unwind_scan *scan, __u64 target, bool is_conditional)
{
	if (is_conditional) {
		if (target > scan->pc && target > scan->exit)
			scan->exit = target;
	} else {
		scan->pc = target < scan->pc && scan->exit >= scan->pc ? scan->exit : target;
	}
	return SCAN_GOING;
}

#ifdef UNWIND_ARM64
#include "bpf/unwind/unwind_scan_arm64.h"
#else
#include "bpf/unwind/unwind_scan_x86.h"
#endif

UNWIND_NOINLINE int unwind_scan_step(struct unwind_walk *walk)
{
	if (!walk || walk->scan.pc < walk->code.start || walk->scan.pc >= walk->code.end ||
	    ++walk->n_scanned > SCAN_WALK_STEPS)
		return SCAN_GIVES_UP;
	return scan_instruction(walk, (void *)walk->scan.env);
}

UNWIND_INLINE void scan_begin(struct unwind_walk *walk)
{
	struct unwind_scan *scan = &walk->scan;

	scan->pc = walk->pc;
	scan->sp = scan->written = 0;
	scan->exit = 0;
	scan->has_called = !walk->interrupted;
	walk->rule.cfa_register = UNWIND_SP;
	for (int slot = 0; slot < UNWIND_SLOTS; slot++) {
		scan->saved_at[slot] = 1; /* an offset at which nothing can be saved */
		walk->rule.place[slot] = UNWIND_SAME;
		walk->rule.base[slot] = UNWIND_SP;
	}
}

/*
 * Sets the walk's rule if the scan finds one. The caller has set the scan's `env` and `has_record`.
 */
UNWIND_NOINLINE int unwind_scan(struct unwind_walk *walk)
{
	int result = SCAN_GOING;

	if (!walk)
		return 0;
	scan_begin(walk);
	for (int i = 0; i < SCAN_FRAME_STEPS && result == SCAN_GOING; i++)
		result = unwind_scan_step(walk);
	if (result == SCAN_RETURNS && scan_finish(walk, (void *)walk->scan.env))
		walk->rule.kind = UNWIND_REGISTER;
	return 0;
}
