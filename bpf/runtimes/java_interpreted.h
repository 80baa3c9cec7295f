/* The frames of HotSpot's interpreter, which are linked by frame pointers. */
#pragma once

#include "bpf/runtimes/java_names.h"

#ifdef UNWIND_ARM64
#include "bpf/runtimes/java_arm64.h"
#else
#include "bpf/runtimes/java_x86.h"
#endif

#define JAVA_AT_ENTRY 0

/* Sets the walk's frame. `bytecode` is an address, or JAVA_AT_ENTRY. Returns false if it is no
 * frame. */
UNWIND_NOINLINE int java_name_interpreted(struct java_state *state, const struct jit_walk *jit,
					  struct unwind_walk *walk, __u64 method, __u64 bytecode)
{
	if (!state || !jit || !walk || !java_find_method(state, jit, method))
		return false;

	const struct java_layout *layout = java_layout_of(jit);
	__u64 code = state->const_method + layout->const_bytes;
	/* The numbers of its name and its signature follow the size of its code. */
	__u64 identity = java_pointer(jit, state->const_method + layout->const_code_bytes);
	__u64 code_bytes = (__u16)identity;
	__u64 name = java_pointer(jit, state->klass + layout->class_name);
	struct stack_id hash = jit->seed;

	/* The frame has its position only as of its last call. */
	if (walk->interrupted && walk->registers[JAVA_POSITION] - code < code_bytes)
		bytecode = walk->registers[JAVA_POSITION];

	/* A native method has no bytecodes. */
	__u64 bci = code_bytes && bytecode != JAVA_AT_ENTRY ? bytecode - code : 0;

	if (bci && bci >= code_bytes)
		return false;
	/* Another class can be loaded at these addresses, but a Symbol begins with a random hash.
	 */
	stack_id_add(&hash, method);
	stack_id_add(&hash, identity);
	stack_id_add(&hash, java_pointer(jit, name));
	stack_id_add(&hash, name ^ bci << 48);
	if (!java_begin_record(state, jit, walk, hash))
		return true;
	if (!java_add_scope(state, jit, method, bci))
		return false;
	java_send_record(state, jit);
	return true;
}

UNWIND_INLINE __u64 java_frame_pointer(const struct jit_walk *jit, const struct unwind_walk *walk)
{
	if (walk->knowledge[UNWIND_FP] == UNWIND_HAS_ADDRESS)
		return java_pointer(jit, walk->registers[UNWIND_FP]);
	return walk->knowledge[UNWIND_FP] == UNWIND_HAS_VALUE ? walk->registers[UNWIND_FP] : 0;
}

/*
 * The space of its arguments has been extended, so a frame keeps its caller's stack pointer. Only
 * an interpreted caller can have it lower, and that goes by its frame pointer.
 */
UNWIND_INLINE int java_set_interpreted_rule(struct unwind_walk *walk, __u64 fp, __u64 sender_sp)
{
	walk->registers[UNWIND_FP] = fp;
	walk->knowledge[UNWIND_FP] = UNWIND_HAS_VALUE;
	walk->rule = (struct unwind_rule){
		.kind = UNWIND_REGISTER,
		.cfa_register = UNWIND_FP,
		.cfa_offset = sender_sp > fp ? sender_sp - fp : 16,
		.place = { UNWIND_AT_REGISTER, UNWIND_AT_REGISTER, UNWIND_LOST, UNWIND_LOST },
		.base = { UNWIND_FP, UNWIND_FP },
		.offset = { 8, 0 },
	};
	return UNWIND_JIT_RULE;
}

/*
 * While a method enters or returns, the frame pointer is its caller's, which is then in the middle
 * of a call. If that caller is compiled, the frame pointer can be left from any frame further out.
 */
UNWIND_INLINE bool java_is_innermost(const struct java_interpreted *frame,
				     const struct unwind_walk *walk, __u64 fp)
{
	/* From 22 on it counts words from the frame pointer. */
	__u64 last_sp = (__s64)frame->last_sp < 0 ? fp + 8 * frame->last_sp : frame->last_sp;

	return !last_sp || java_is_calling(walk, last_sp);
}

UNWIND_NOINLINE int java_unwind_interpreted(struct java_state *state, const struct jit_walk *jit,
					    struct unwind_walk *walk)
{
	if (!state || !jit || !walk)
		return UNWIND_JIT_BROKEN;

	const struct java_interpreted *frame = (const void *)state->header;
	__u64 fp = java_frame_pointer(jit, walk), depth = fp - walk->registers[UNWIND_SP];
	bool is_unfinished = walk->interrupted && java_is_unfinished(depth);

	if ((__s64)depth >= 0 && !is_unfinished &&
	    java_read(jit, fp - sizeof(*frame), state->header, sizeof(*frame)) &&
	    java_is_sender(frame->sender_sp, fp) &&
	    (!walk->interrupted || java_is_innermost(frame, walk, fp)) &&
	    java_name_interpreted(state, jit, walk, frame->method, frame->bytecode))
		return java_set_interpreted_rule(walk, fp, frame->sender_sp);
	/* All through a method's entry, a register has the method. */
	if (!walk->interrupted ||
	    !java_name_interpreted(state, jit, walk, walk->registers[JAVA_METHOD_REGISTER],
				   JAVA_AT_ENTRY))
		return UNWIND_JIT_BROKEN;
	if (is_unfinished)
		return java_set_interpreted_rule(
			walk, fp, depth ? java_pointer(jit, fp - 8) : java_sender(jit, walk));
	return java_set_entry_rule(jit, walk) ? UNWIND_JIT_RULE : UNWIND_JIT_BROKEN;
}
