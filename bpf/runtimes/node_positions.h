/*
 * Finds a frame's position in its script, from its offset in bytecode or machine code.
 *
 * A position has an offset in the source, and in optimised code the number of the inlined call that
 * it is in. Both are stored plus 1, so 0 means that nothing is known.
 */
#pragma once

#include "bpf/runtimes/node_layout.h"

#define NODE_TABLE_STEPS 16384
#define NODE_AT_ENTRY (-1) /* the offset of a function that has not begun its first bytecode */

UNWIND_INLINE __s32 node_source_offset(__u64 position)
{
	return (position >> 1 & 0x3fffffff) - 1;
}

/* The number of the inlined call, from 1, or 0. */
UNWIND_INLINE __u32 node_inlining(__u64 position)
{
	return position >> 31 & 0xffff;
}

/*
 * Takes the number at `at`, which has seven bits in each byte, and the top bit set in all but its
 * last. This has no loop for the verifier to follow.
 */
UNWIND_INLINE __u64 node_next_number(struct node_state *state, const struct jit_walk *jit)
{
	__u64 word = 0;

	state->has_failed |= !node_read(jit, state->at, &word, sizeof(word));

	__u64 ends = ~word & 0x8080808080808080, mask = ends ^ (ends - 1);

	state->at += (mask & 0x0101010101010101) * 0x0101010101010101 >> 56;
	word &= mask;
	word = (word & 0x007f007f007f007f) | (word & 0x7f007f007f007f00) >> 1;
	word = (word & 0x00003fff00003fff) | (word & 0x3fff00003fff0000) >> 2;
	return (word & 0x000000000fffffff) | (word & 0x0fffffff00000000) >> 4;
}

/* An array that is not there, as where V8 has put off making it, is empty. */
UNWIND_NOINLINE int node_open_table(struct node_state *state, const struct jit_walk *jit,
				    __u64 table)
{
	if (!state || !jit)
		return 0;
	state->is_found = false;
	state->at = state->end = table - 1 + NODE_ARRAY_ITEMS;
	if (node_type(jit, table) == node_layout_of(jit)->bytes_type)
		state->end += (__u32)node_integer(node_field(jit, table, NODE_ARRAY_LENGTH));
	return 0;
}

/* Each entry has the steps from the one before, and holds until the next. */
UNWIND_NOINLINE int node_next_position(struct node_state *state, const struct jit_walk *jit)
{
	if (!state || !jit)
		return false;
	state->position = state->next_position;
	state->is_found = true;
	if (state->at >= state->end)
		return false;
	state->next_offset +=
		node_next_number(state, jit) >> node_layout_of(jit)->position_flags % 8;
	if (state->next_offset > state->offset)
		return false;

	__u64 step = node_next_number(state, jit);

	state->next_position += step >> 1 ^ -(step & 1);
	state->is_found = false;
	return true;
}

NODE_LOOP(node_next_position, NODE_TABLE_STEPS)

#define NODE_WIDE 0
#define NODE_EXTRA_WIDE 1

/*
 * Baseline code has only the length of what each bytecode was compiled to, after that of its
 * prologue. So this steps through the bytecodes too.
 */
UNWIND_NOINLINE int node_next_bytecode(struct node_state *state, const struct jit_walk *jit)
{
	if (!state || !jit || state->at >= state->end)
		return false;
	state->next_offset += node_next_number(state, jit);
	state->is_found = state->next_offset > state->offset;
	if (state->is_found)
		return false;

	const struct node_layout *layout = node_layout_of(jit);
	__u64 bytes = node_field(jit, state->frame.bytecode,
				 layout->bytecode_bytes + (__u64)state->bytecode_at);
	__u8 prefix = bytes;
	bool has_prefix = prefix <= NODE_EXTRA_WIDE;
	__u64 opcode = (__u8)(has_prefix ? bytes >> 8 : bytes);

	UNWIND_BARRIER_VAR(opcode);
	if (opcode >= NODE_BYTECODES)
		return false;

	__u8 sizes = layout->bytecode_sizes[opcode];

	state->bytecode_found = state->bytecode_at;
	state->bytecode_at += sizes % 16;
	if (has_prefix)
		state->bytecode_at += 1 + sizes / 16 * (prefix == NODE_WIDE ? 1 : 3);
	return true;
}

NODE_LOOP(node_next_bytecode, NODE_TABLE_STEPS)

/* The table follows the code's data. For baseline code it gives the offsets of bytecodes. */
UNWIND_INLINE __u64 node_code_table(const struct node_state *state, const struct jit_walk *jit)
{
	return node_field(jit, state->code, node_layout_of(jit)->code_data + 8);
}

/* Turns `offset` into one in the bytecode. */
UNWIND_NOINLINE int node_leave_baseline(struct node_state *state, struct jit_walk *jit)
{
	if (!state || !jit)
		return 0;
	node_open_table(state, jit, node_code_table(state, jit));
	state->next_offset = state->bytecode_at = 0;
	state->bytecode_found = NODE_AT_ENTRY;
	node_next_bytecode_loop(state, jit);
	state->offset = state->bytecode_found;
	state->tier = state->is_found ? NODE_INTERPRETED : NODE_UNPLACED;
	return 0;
}

/* Returns the table of positions for `offset`, or 0 if that offset has none. */
UNWIND_NOINLINE __u64 node_find_table(const struct node_state *state, const struct jit_walk *jit)
{
	if (!state || !jit || state->tier == NODE_UNPLACED)
		return 0;

	const struct node_layout *layout = node_layout_of(jit);
	__u64 bytecode = state->frame.bytecode;

	if (state->tier == NODE_OPTIMISED)
		return node_code_table(state, jit);
	if (node_type(jit, bytecode) != layout->bytecode_type ||
	    state->offset >= node_integer(node_field(jit, bytecode, NODE_ARRAY_LENGTH)))
		return 0;
	return node_field(jit, bytecode, layout->bytecode_positions);
}

/* Sets `position`, for a frame that is not in baseline code. */
UNWIND_NOINLINE int node_find_position(struct node_state *state, struct jit_walk *jit)
{
	if (!state || !jit)
		return 0;
	node_open_table(state, jit, node_find_table(state, jit));
	state->next_offset = NODE_AT_ENTRY;
	state->next_position = 0;
	node_next_position_loop(state, jit);
	if (!state->is_found || state->has_failed)
		state->position = 0;
	return 0;
}
