/*
 * Places an optimised frame where its table of positions cannot, by what V8 keeps to deoptimise it.
 *
 * Each call has an exit, and the exits follow all other instructions. When V8 discards the code, it
 * makes each frame return to its exit. After them comes the table of safepoints, which pairs calls
 * and exits.
 */
#pragma once

#include "bpf/runtimes/node_positions.h"

#define NODE_EXIT_BYTES 4
#define NODE_MAX_SAFEPOINT_BYTES 8192

/* Each field of a safepoint has as many bytes as its greatest value needs. */
UNWIND_INLINE __u32 node_field_bits(__u32 greatest)
{
	return 8 + ((0xffULL - greatest) >> 63 << 3) + ((0xffffULL - greatest) >> 63 << 3);
}

UNWIND_INLINE __u32 node_take_bits(__u64 *word, __u32 n_bits)
{
	__u32 value = *word & ((1ULL << n_bits % 32) - 1);

	*word >>= n_bits % 32;
	return value;
}

/*
 * A safepoint begins with its call's return offset, then the number and the offset of its exit,
 * plus
 * 1. The rest of it and the table's header vary, so this looks for one at each byte.
 */
UNWIND_NOINLINE int node_next_safepoint(struct node_state *state, const struct jit_walk *jit)
{
	if (!state || !jit)
		return false;

	struct node_safepoint *point = &state->safepoint;
	__u64 word = node_word(jit, state->at++);
	__u32 wanted = state->offset + 1U;

	point->call = node_take_bits(&word, point->offset_bits);
	point->number = node_take_bits(&word, point->number_bits) - 1;

	__u32 exit = node_take_bits(&word, point->offset_bits) - 1;

	state->is_found = exit == point->first_exit + point->number * NODE_EXIT_BYTES &&
			  point->call <= point->first_exit &&
			  (point->call == wanted || exit == wanted);
	return !state->is_found;
}

NODE_LOOP(node_next_safepoint, NODE_MAX_SAFEPOINT_BYTES)

/* Whether its table of positions is empty, and is so in all of this V8's Maglev code. */
UNWIND_INLINE bool node_lacks_positions(const struct node_state *state, const struct jit_walk *jit)
{
	const struct node_layout *layout = node_layout_of(jit);

	return layout->maglev_lacks_positions && state->code_kind == layout->baseline_kind + 1U;
}

/* The offsets in deoptimisation data of its translations, and from `deopt_exits` to the exits'. */
#define NODE_TRANSLATIONS NODE_ARRAY_ITEMS
#define NODE_FIRST_TRANSLATION 32
#define NODE_EXIT_DATA_BYTES 24
#define NODE_LAST_FRAME_OPCODE 1 /* of the two that begin an interpreter's frame */

/*
 * A translation has an opcode, how far back the one that it resembles is, and two counts. Returns
 * the second of those four, and moves on to what follows.
 */
UNWIND_NOINLINE __u64 node_open_translation(struct node_state *state, const struct jit_walk *jit,
					    __u64 start)
{
	if (!state || !jit)
		return 0;
	state->at = start + 1;

	__u64 distance = node_next_number(state, jit);

	/* Each count takes one byte, short of 128 frames. */
	state->at += 2;
	return distance;
}

/*
 * An exit's translation lists the frames that the interpreter would have, the outermost first. This
 * makes the walk's frame that one, at its offset in the bytecode. It leaves out those inlined in
 * it.
 */
UNWIND_NOINLINE int node_translate(struct node_state *state, const struct jit_walk *jit)
{
	if (!state || !jit)
		return 0;

	const struct node_layout *layout = node_layout_of(jit);
	__u64 index = layout->deopt_exits + NODE_FIRST_TRANSLATION +
		      NODE_EXIT_DATA_BYTES * (__u64)state->safepoint.number;
	__u64 start = node_field(jit, state->code_data, NODE_TRANSLATIONS) - 1 + NODE_ARRAY_ITEMS +
		      node_integer(node_field(jit, state->code_data, index));
	__u64 distance = node_open_translation(state, jit, start);

	/* Any other opcode here stands for a run of those of the earlier translation. */
	if ((__u8)node_word(jit, state->at) > NODE_LAST_FRAME_OPCODE)
		node_open_translation(state, jit, start - distance);
	state->tier = node_next_number(state, jit) <= NODE_LAST_FRAME_OPCODE ? NODE_INTERPRETED :
									       NODE_UNPLACED;

	__u64 offset = node_next_number(state, jit);
	__u64 data = node_field(jit, state->function.shared, NODE_SHARED_DATA);

	state->offset = offset & 1 ? NODE_AT_ENTRY : (__s32)(offset >> 1);
	/* A function that has baseline code reaches its bytecode through that. */
	state->frame.bytecode = node_type(jit, data) == layout->bytecode_type ?
					data :
					node_field(jit, data, layout->code_data);
	return 0;
}

/* Moves `offset` to where a table of positions has it, which can change the frame's `tier`. */
UNWIND_NOINLINE int node_place_optimised(struct node_state *state, struct jit_walk *jit,
					 int is_interrupted)
{
	if (!state || !jit)
		return 0;

	const struct node_layout *layout = node_layout_of(jit);
	struct node_safepoint *point = &state->safepoint;

	point->first_exit = node_integer(node_field(jit, state->code_data, layout->deopt_exits));
	if (state->offset + 1U < point->first_exit && !node_lacks_positions(state, jit))
		return 0;
	state->tier = NODE_UNPLACED;
	if (is_interrupted)
		return 0;

	__u32 size_bytes = node_field(jit, state->code, layout->code_size);
	__u32 n_exits = (size_bytes - point->first_exit) / NODE_EXIT_BYTES;

	point->offset_bits =
		node_field_bits(point->first_exit + (n_exits - 1) * NODE_EXIT_BYTES + 1);
	point->number_bits = node_field_bits(n_exits);
	state->at = state->pc - state->offset + size_bytes;
	node_next_safepoint_loop(state, jit);
	if (!state->is_found)
		return 0;
	state->tier = NODE_OPTIMISED;
	state->offset = point->call - 1;
	if (node_lacks_positions(state, jit))
		node_translate(state, jit);
	return 0;
}
