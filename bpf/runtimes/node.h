/*
 * Unwinds V8's frames, as step.h describes.
 *
 * Frame pointers link them all, and a JavaScript frame has its function in a fixed slot. Compiled
 * functions are in V8's heap. The interpreter is one of V8's builtins, which are in the file, where
 * the unwind table leaves them to this. Many builtins make no frame, so a sample's innermost frame
 * needs care. Only x86-64 is known here.
 */
#pragma once

#include "bpf/runtimes/node_code.h"
#include "bpf/runtimes/node_names.h"
#include "bpf/unwind/x86_call.h"

/* Registers, by their DWARF numbers. */
#define NODE_RCX 2
#define NODE_CALLEE 5 /* at a function's entry */
#define NODE_BYTECODE_OFFSET 9
#define NODE_BYTECODE 12

#define NODE_MAX_BYTECODE_BYTES (1 << 24)

UNWIND_INLINE void node_set_rule(struct unwind_walk *walk, __u32 base, __s32 cfa_offset)
{
	walk->rule = (struct unwind_rule){
		.kind = UNWIND_REGISTER,
		.cfa_register = base,
		.cfa_offset = cfa_offset,
		.place = { UNWIND_AT_CFA, base == UNWIND_FP ? UNWIND_AT_CFA : UNWIND_SAME,
			   UNWIND_LOST, UNWIND_LOST },
		.offset = { -8, -16 },
	};
}

UNWIND_NOINLINE int node_is_return_address(const struct jit_walk *jit, __u64 word)
{
	return jit && (__u32)word && word >> 47 == 0 &&
	       x86_ends_in_call(node_word(jit, word - 8)) && node_type(jit, word) == NODE_NO_TYPE;
}

/*
 * To drop its arguments, a function pops its return address, moves the stack pointer, and pushes
 * the address again. Returns the register that has it meanwhile, or 0.
 */
UNWIND_NOINLINE int node_popped_return(const struct jit_walk *jit, __u64 pc)
{
	__u64 code = jit ? node_word(jit, pc) : 0;

	/* lea N(%rsp,REGISTER,8), %rsp, with or without N */
	if ((code & 0xbffffd) == 0x248d48)
		code >>= 32 + (code >> 19 & 8);
	/* push %rcx or one of %r8 to %r15, and ret */
	if ((__u16)code == 0xc351)
		return NODE_RCX;
	return (code & 0xfff8ff) == 0xc35041 ? 8 + (code >> 8 & 7) : 0;
}

/*
 * Returns how many words are below the return address. Just before and after code has a frame, the
 * frame pointer is its caller's, and a copy of that lies below the address.
 */
UNWIND_INLINE __u64 node_words_to_return(struct node_state *state, const struct jit_walk *jit,
					 __u64 sp)
{
	if (node_is_return_address(jit, node_word(jit, sp)) ||
	    !node_read(jit, sp, state->top, sizeof(state->top)))
		return 0;
	for (int i = 0; i < NODE_TOP_WORDS; i++)
		if (state->top[i] == state->fp)
			return i + 1;
	return 0;
}

/* For code that has no frame at this moment. Returns false if its return address is not found. */
UNWIND_NOINLINE int node_set_frameless_rule(struct node_state *state, const struct jit_walk *jit,
					    struct unwind_walk *walk)
{
	if (!state || !jit || !walk)
		return false;

	__u64 sp = walk->registers[UNWIND_SP];

	node_set_rule(walk, UNWIND_SP, 0);
	walk->rule.base[UNWIND_SLOT_RA] = walk->interrupted ? node_popped_return(jit, walk->pc) : 0;
	if (walk->rule.base[UNWIND_SLOT_RA]) {
		walk->rule.place[UNWIND_SLOT_RA] = UNWIND_IN_REGISTER;
		walk->rule.offset[UNWIND_SLOT_RA] = 0;
		return true;
	}
	walk->rule.cfa_offset = 8 * (node_words_to_return(state, jit, sp) + 1);
	UNWIND_BARRIER();

	__u64 place = sp + walk->rule.cfa_offset - 8;

	return place < state->fp && node_is_return_address(jit, node_word(jit, place));
}

/* Sets `pc`, `fp` and `frame`, in which what has not been pushed yet is 0. */
UNWIND_NOINLINE int node_read_frame(struct node_state *state, const struct jit_walk *jit,
				    struct unwind_walk *walk)
{
	if (!state || !jit || !walk)
		return 0;

	struct node_frame *frame = &state->frame;

	if (walk->knowledge[UNWIND_FP] == UNWIND_HAS_ADDRESS &&
	    node_read(jit, walk->registers[UNWIND_FP], &state->fp, sizeof(state->fp))) {
		walk->registers[UNWIND_FP] = state->fp;
		walk->knowledge[UNWIND_FP] = UNWIND_HAS_VALUE;
	}
	if (walk->interrupted)
		state->leaf_is_frameless = false;
	state->pc = walk->pc - !walk->interrupted;
	state->fp = walk->knowledge[UNWIND_FP] == UNWIND_HAS_VALUE ? walk->registers[UNWIND_FP] : 0;

	__s64 depth = state->fp - walk->registers[UNWIND_SP];

	if (depth < 16 || !node_read(jit, state->fp - sizeof(*frame), frame, sizeof(*frame)))
		*frame = (struct node_frame){};
	else if (depth < (__s64)sizeof(*frame))
		frame->bytecode = frame->bytecode_offset = 0;
	return 0;
}

/* The SharedFunctionInfo of the function whose frame is at `fp`, or 0. */
UNWIND_INLINE __u64 node_frame_owner(const struct node_state *state, const struct jit_walk *jit)
{
	return node_is_object(state->frame.context) && node_is_object(state->frame.function) ?
		       node_field(jit, state->frame.function,
				  node_layout_of(jit)->function_shared) :
		       0;
}

/* What the steps below return, besides an `enum unwind_jit`: the rule is set, and a name is due. */
#define NODE_NEEDS_NAME (-1)

/* An interpreted frame has its offset as of its last call. A bytecode's handler has the latest. */
UNWIND_INLINE void node_place_in_bytecode(struct node_state *state, const struct jit_walk *jit,
					  const struct unwind_walk *walk)
{
	__u64 saved = state->frame.bytecode_offset, live = walk->registers[NODE_BYTECODE_OFFSET];
	__u64 before_first = node_layout_of(jit)->bytecode_bytes - 2;
	bool is_live = walk->n_frames == 1 && state->leaf_is_frameless &&
		       walk->registers[NODE_BYTECODE] == state->frame.bytecode &&
		       live - before_first < NODE_MAX_BYTECODE_BYTES;
	__u64 offset = (is_live ? live : saved >> 32) - before_first;

	state->tier = !(__u32)saved && offset < NODE_MAX_BYTECODE_BYTES ? NODE_INTERPRETED :
									  NODE_UNPLACED;
	state->offset = state->tier == NODE_INTERPRETED ? offset + NODE_AT_ENTRY : 0;
}

/* In a function's frame, a builtin is either the interpreter or has no frame of its own. */
UNWIND_NOINLINE int node_unwind_builtin(struct node_state *state, const struct jit_walk *jit,
					struct unwind_walk *walk)
{
	if (!state || !jit || !walk)
		return UNWIND_JIT_BROKEN;

	bool is_in_file = walk->code.key;

	if (!node_read_function(state, jit, node_frame_owner(state, jit)))
		return is_in_file ? UNWIND_JIT_NAMED : UNWIND_JIT_UNKNOWN;
	if (walk->interrupted && node_set_frameless_rule(state, jit, walk)) {
		state->leaf_is_frameless = true;
		return is_in_file ? UNWIND_JIT_RULE : UNWIND_JIT_UNKNOWN;
	}
	node_place_in_bytecode(state, jit, walk);
	node_set_rule(walk, UNWIND_FP, 16);
	return NODE_NEEDS_NAME;
}

/* A builtin makes a baseline function's frame. Until then, a register has the function. */
UNWIND_NOINLINE int node_unwind_baseline(struct node_state *state, const struct jit_walk *jit,
					 struct unwind_walk *walk)
{
	if (!state || !jit || !walk)
		return UNWIND_JIT_BROKEN;

	__u64 shared = node_frame_owner(state, jit);

	state->tier = NODE_BASELINE;
	node_set_rule(walk, UNWIND_FP, 16);
	if (walk->n_frames <= 1 &&
	    (!shared || node_field(jit, shared, NODE_SHARED_DATA) != state->code)) {
		shared = node_field(jit, walk->registers[NODE_CALLEE],
				    node_layout_of(jit)->function_shared);
		state->tier = NODE_UNPLACED;
		if (node_field(jit, shared, NODE_SHARED_DATA) != state->code ||
		    !node_set_frameless_rule(state, jit, walk))
			return UNWIND_JIT_BROKEN;
	}
	return node_read_function(state, jit, shared) ? NODE_NEEDS_NAME : UNWIND_JIT_BROKEN;
}

UNWIND_NOINLINE int node_unwind_optimised(struct node_state *state, const struct jit_walk *jit,
					  struct unwind_walk *walk)
{
	if (!state || !jit || !walk)
		return UNWIND_JIT_BROKEN;

	const struct node_layout *layout = node_layout_of(jit);
	__u64 shared = node_field(jit, state->code_data, layout->deopt_shared);

	if (layout->wraps_shared)
		shared = node_field(jit, shared, NODE_WRAPPED_SHARED);
	state->tier = NODE_OPTIMISED;
	if (!node_read_function(state, jit, shared))
		return node_unwind_builtin(state, jit, walk);
	/* A caller's frame is at least two words deep. */
	if (!walk->interrupted || state->fp - walk->registers[UNWIND_SP] < 16 ||
	    node_frame_owner(state, jit) == shared) {
		node_set_rule(walk, UNWIND_FP, 16);
	} else if (!node_set_frameless_rule(state, jit, walk)) {
		return UNWIND_JIT_BROKEN;
	}
	return NODE_NEEDS_NAME;
}

/* Returns UNWIND_JIT_UNKNOWN unless the address is in a copy of the builtins. */
UNWIND_NOINLINE int node_leave_copy(const struct node_state *state, const struct jit_walk *jit,
				    struct unwind_walk *walk)
{
	if (!state || !jit || !walk)
		return UNWIND_JIT_BROKEN;

	__u64 distance = node_distance_to_original(jit, &walk->code, state->pc);

	walk->pc += distance;
	return distance ? UNWIND_JIT_MOVED : UNWIND_JIT_UNKNOWN;
}

/* The types of WebAssembly's own frames and of its calls of JavaScript are next to each other. */
UNWIND_INLINE bool node_is_in_wasm(const struct node_state *state, const struct jit_walk *jit)
{
	return state->frame.context - 2ULL * node_layout_of(jit)->wasm_frame <= 2;
}

UNWIND_INLINE int node_unwind_code(struct node_state *state, struct jit_walk *jit,
				   struct unwind_walk *walk)
{
	const struct node_layout *layout = node_layout_of(jit);

	if (walk->code.key)
		return node_unwind_builtin(state, jit, walk);
	if (node_leave_copy(state, jit, walk) == UNWIND_JIT_MOVED)
		return UNWIND_JIT_MOVED;
	if (node_is_in_wasm(state, jit))
		return UNWIND_JIT_UNKNOWN;
	if (!node_find_code(state, jit, walk->code.start))
		return node_unwind_builtin(state, jit, walk);
	if (state->code_kind == layout->baseline_kind)
		return node_unwind_baseline(state, jit, walk);
	if (state->code_kind > layout->baseline_kind)
		return node_unwind_optimised(state, jit, walk);
	if (state->code_kind != layout->regexp_kind)
		return node_unwind_builtin(state, jit, walk);

	state->function = (struct node_function){};
	state->tier = NODE_UNPLACED;
	state->offset = 0;
	walk->rule.kind = UNWIND_NO_RULE;
	return NODE_NEEDS_NAME;
}

UNWIND_INLINE int node_unwind(struct node_state *state, struct jit_walk *jit,
			      struct unwind_walk *walk)
{
#if defined(__bpf__) && defined(UNWIND_ARM64)
	return UNWIND_JIT_UNKNOWN;
#endif
	node_read_frame(state, jit, walk);

	int verdict = node_unwind_code(state, jit, walk);

	UNWIND_BARRIER_VAR(verdict);
	if (verdict != NODE_NEEDS_NAME)
		return verdict;
	return node_name_frame(state, jit, walk) ? UNWIND_JIT_RULE : UNWIND_JIT_BROKEN;
}
