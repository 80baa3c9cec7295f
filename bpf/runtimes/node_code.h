/*
 * Finds the object that holds an address of V8's machine code.
 *
 * A function points only to its latest code, which a frame need not be running: a hot loop has code
 * of its own, and any can be replaced. So this searches back from the address for a header, which
 * also needs nothing of the dispatch table that V8 has from version 13.
 */
#pragma once

#include "bpf/runtimes/node_layout.h"

#define NODE_MAX_CODE_BYTES (512 << 10)

/* Returns whether an object of code begins at `stream`, and sets `code` if `pc` is inside it. */
UNWIND_NOINLINE int node_try_stream(struct node_state *state, const struct jit_walk *jit)
{
	if (!state || !jit)
		return false;

	const struct node_layout *layout = node_layout_of(jit);
	__u64 stream = state->stream, offset = state->pc - (stream - 1 + layout->stream_bytes);

	if (node_type(jit, stream) != layout->stream_type)
		return false;

	__u64 code = layout->stream_is_code ? stream : node_field(jit, stream, NODE_STREAM_CODE);

	if (offset < (__u32)node_field(jit, code, layout->code_size)) {
		state->code = code;
		state->offset = offset;
	}
	return true;
}

UNWIND_NOINLINE int node_search_back(struct node_state *state, const struct jit_walk *jit)
{
	if (!state || !jit || state->stream < state->lowest_stream || node_try_stream(state, jit))
		return false;
	state->stream -= NODE_CODE_ALIGNMENT;
	return true;
}

NODE_LOOP(node_search_back, NODE_MAX_CODE_BYTES / NODE_CODE_ALIGNMENT)

/* For `pc`, sets `code`, `code_kind`, `code_data` and `offset`. Returns false if it is in none. */
UNWIND_NOINLINE int node_find_code(struct node_state *state, struct jit_walk *jit,
				   __u64 mapping_start)
{
	if (!state || !jit)
		return false;

	const struct node_layout *layout = node_layout_of(jit);
	__u64 block = state->pc / NODE_CODE_ALIGNMENT;
	__u64 nearest = block * NODE_CODE_ALIGNMENT - layout->stream_bytes + 1;
	__u16 *hint = &state->hints[(block * 0x9e3779b97f4a7c15 >> 40) % NODE_HINTS];

	state->code = 0;
	state->lowest_stream = mapping_start;
	state->stream = nearest - (__u64)*hint * NODE_CODE_ALIGNMENT;
	if (state->stream >= mapping_start)
		node_try_stream(state, jit);
	if (!state->code && jit->n_steps < NODE_WALK_STEPS) {
		state->stream = nearest;
		node_search_back_loop(state, jit);
	}
	if (!state->code)
		return false;
	*hint = (nearest - state->stream) / NODE_CODE_ALIGNMENT;
	state->code_kind = node_field(jit, state->code, layout->code_kind) % 16;
	state->code_data = node_field(jit, state->code, layout->code_data);
	return true;
}

/* V8 gives the copy whole pages of its heap, at the end of the range that it reserves for code. */
#define NODE_PAGE_BYTES (256ULL << 10)

/*
 * To keep its calls short, V8 maps its builtins again beside the code that it compiles. Where it
 * cannot map the file, as on overlayfs, it copies them. Returns how far the original is, or 0.
 */
UNWIND_INLINE __u64 node_distance_to_original(const struct jit_walk *jit,
					      const struct unwind_code *mapping, __u64 pc)
{
	const struct node_layout *layout = node_layout_of(jit);
	__u64 copy = (mapping->end - layout->builtins_bytes) & -NODE_PAGE_BYTES;

	return copy >= mapping->start && pc - copy < layout->builtins_bytes &&
			       node_word(jit, copy) == layout->builtins_word ?
		       layout->builtins - copy :
		       0;
}
