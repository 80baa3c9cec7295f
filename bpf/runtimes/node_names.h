/*
 * Names a JavaScript frame while its thread is still in it, so the collector cannot have freed what
 * the frame points to. It is done once for each frame that the daemon lacks. The record has offsets
 * in scripts, and the daemon turns those into lines.
 *
 * BPF allows eight nested calls, and each of these loops takes the last four.
 */
#pragma once

#include "bpf/runtimes/node_safepoints.h"

#define NODE_NAME_STEPS 512
/* The names of this many locals or more are in a table of their own. */
#define NODE_MANY_LOCALS 75
#define NODE_INLINING_BYTES 16
#define NODE_WHOLE (~0U)
#define NODE_BY_POSITION (NODE_OPTIMISED + 1) /* a kind of place, as each tier's offsets are */

/* The next words of the record, where any piece has room. A record that overflows is not sent. */
UNWIND_INLINE void *node_record_end(struct node_state *state)
{
	return &state->record.words[state->record.n_words % NODE_RECORD_WORDS];
}

UNWIND_INLINE void node_push_string(struct node_state *state, __u64 string, __u32 kind, __u32 first,
				    __u32 length)
{
	struct node_pending *pending = &state->pending[state->n_pending++ % NODE_PENDING_STRINGS];

	pending->string = string;
	pending->first = first;
	pending->length = length;
	pending->kind = kind;
}

/* `characters` is 0 for a piece that cannot be read. */
UNWIND_INLINE void node_add_piece(struct node_state *state, const struct jit_walk *jit, __u32 kind,
				  __u64 characters, __u64 n_bytes, bool is_utf16)
{
	struct node_piece *piece = node_record_end(state);

	UNWIND_BARRIER_VAR(n_bytes);
	if (n_bytes > NODE_TEXT_BYTES)
		n_bytes = NODE_TEXT_BYTES;
	piece->n_bytes = n_bytes;
	piece->kind = kind;
	piece->is_utf16 = is_utf16;
	piece->is_lost = !characters || !node_read(jit, characters, piece + 1, n_bytes);
	state->record.n_words += 1 + (n_bytes + 7) / 8;
}

/* Takes the last pending string. One that is made of others leaves those pending in its place. */
UNWIND_NOINLINE int node_take_string(struct node_state *state, const struct jit_walk *jit)
{
	if (!state || !jit)
		return 0;

	const struct node_pending *next =
		&state->pending[--state->n_pending % NODE_PENDING_STRINGS];
	const struct node_string *string = &state->string;
	__u32 type = node_type(jit, next->string), kind = next->kind;
	__u64 characters = 0;

	/* A function or a script that has no name has something else in its place. */
	if (type >= NODE_FIRST_NONSTRING && (type != NODE_NO_TYPE || !node_is_object(next->string)))
		return 0;
	if (!node_read(jit, next->string - 1, &state->string, sizeof(*string)))
		type = NODE_NO_TYPE;

	switch (type & NODE_STRING_FORM) {
	case NODE_THIN:
		node_push_string(state, string->first, kind, next->first, next->length);
		return 0;
	case NODE_SLICED:
		node_push_string(state, string->first, kind, node_integer(string->second),
				 string->length);
		return 0;
	case NODE_CONS:
		if (state->n_pending + 2 > NODE_PENDING_STRINGS)
			break;
		node_push_string(state, string->second, kind, 0, NODE_WHOLE);
		node_push_string(state, string->first, kind, 0, NODE_WHOLE);
		return 0;
	case NODE_EXTERNAL:
		characters = type & NODE_STRING_UNCACHED ? 0 : string->second;
		break;
	case NODE_SEQUENTIAL:
		characters = next->string - 1 + __builtin_offsetof(struct node_string, first);
		break;
	}

	__u32 shift = !(type & NODE_STRING_ONE_BYTE);
	__u64 length = next->length < string->length ? next->length : string->length;

	node_add_piece(state, jit, kind, characters ? characters + (next->first << shift) : 0,
		       length << shift, shift);
	return 0;
}

/*
 * A ScopeInfo has the names of its locals and a word for each, then the function's name and a word,
 * and then the inferred name. Leaves the names pending, and returns where the function begins.
 */
UNWIND_INLINE __s32 node_read_scope_info(struct node_state *state, const struct jit_walk *jit)
{
	const struct node_layout *layout = node_layout_of(jit);
	__u64 info = node_field(jit, state->function.shared, layout->shared_scope);

	/* A function that has not been compiled has only its name here. */
	if (node_type(jit, info) != layout->scope_type) {
		node_push_string(state, info, NODE_NAME, 0, NODE_WHOLE);
		return NODE_NO_OFFSET;
	}
	/* The first function of a script is its top level. */
	if (!state->function.id)
		return 0;

	__u64 n_locals = (__u32)node_integer(node_field(jit, info, NODE_SCOPE_N_LOCALS));
	__u64 at = layout->scope_locals +
		   8 * (n_locals + (n_locals < NODE_MANY_LOCALS ? n_locals : 1));

	node_push_string(state, node_field(jit, info, at), NODE_NAME, 0, NODE_WHOLE);
	node_push_string(state, node_field(jit, info, at + 16), NODE_INFERRED_NAME, 0, NODE_WHOLE);

	__u64 start = node_field(jit, info, layout->scope_start ?: at + 24);

	return start & 1 ? NODE_NO_OFFSET : node_integer(start);
}

/* Adds `function` to the record, and leaves its texts pending. */
UNWIND_NOINLINE int node_add_scope(struct node_state *state, const struct jit_walk *jit, int offset)
{
	if (!state || !jit)
		return 0;

	struct node_scope *scope = node_record_end(state);
	__u64 script = state->function.script;

	scope->head = (struct node_piece){ .n_bytes = sizeof(*scope) - sizeof(scope->head),
					   .kind = NODE_SCOPE };
	scope->script = script;
	scope->script_id = state->function.script_id;
	scope->offset = offset;
	scope->first_line = node_integer(node_field(jit, script, NODE_SCRIPT_FIRST_LINE));
	node_push_string(state, node_field(jit, script, NODE_SCRIPT_NAME), NODE_FILE, 0,
			 NODE_WHOLE);
	scope->start_offset = node_read_scope_info(state, jit);
	state->record.n_words += sizeof(*scope) / 8;
	state->n_scopes++;
	return 0;
}

/* Returns the function of an inlined call, and moves `position` out to that call. */
UNWIND_NOINLINE __u64 node_leave_inlining(struct node_state *state, const struct jit_walk *jit)
{
	if (!state || !jit)
		return 0;

	const struct node_layout *layout = node_layout_of(jit);
	__u64 calls = node_field(jit, state->code_data, layout->deopt_inlinings);
	__u64 at = NODE_ARRAY_ITEMS + NODE_INLINING_BYTES * (node_inlining(state->position) - 1ULL);
	__s32 index = node_field(jit, calls, at + 8);

	state->position = node_field(jit, calls, at);
	/* The function is inlined in itself. */
	if (index < 0)
		return state->outermost;
	/* A weak reference has one more bit set. */
	return node_field(jit, node_field(jit, state->code_data, layout->deopt_literals),
			  NODE_ARRAY_ITEMS + 8ULL * index) &
	       ~2ULL;
}

/* Takes a pending string, or else the next function. `outermost` is 0 once that has been taken. */
UNWIND_NOINLINE int node_next_text(struct node_state *state, const struct jit_walk *jit)
{
	if (!state || !jit)
		return false;
	if (state->n_pending) {
		node_take_string(state, jit);
		return true;
	}
	if (!state->outermost)
		return false;

	__s32 offset = node_source_offset(state->position);
	__u64 shared = state->outermost;

	if (state->tier == NODE_OPTIMISED && node_inlining(state->position)) {
		shared = node_leave_inlining(state, jit);
		/* Room is kept for the outermost. */
		if (state->n_scopes >= NODE_MAX_SCOPES - 1 ||
		    state->record.n_words > NODE_RECORD_WORDS / 2)
			return true;
	} else {
		state->outermost = 0;
	}
	if (node_read_function(state, jit, shared))
		node_add_scope(state, jit, offset);
	return true;
}

NODE_LOOP(node_next_text, NODE_NAME_STEPS)

/* Sends the record of the walk's frame: `function` at `position`. Returns false if it cannot. */
UNWIND_NOINLINE int node_send_record(struct node_state *state, struct jit_walk *jit, __u64 frame)
{
	if (!state || !jit)
		return false;

	struct node_record *record = &state->record;

	record->head.frame = frame;
	record->head.runtime_id = jit->layout.runtime_id;
	record->pid = jit->pid;
	record->tid = jit->tid;
	record->n_words = state->n_scopes = state->n_pending = 0;
	state->outermost = state->function.shared;
	node_next_text_loop(state, jit);
	if (state->outermost || state->n_pending || record->n_words >= NODE_RECORD_WORDS)
		return false;
	runtime_send((void *)jit->env, &record->head,
		     __builtin_offsetof(struct node_record, words) + 8 * record->n_words,
		     sizeof(*record));
	return true;
}

/*
 * Returns the frame for `function` at a place of that kind. An isolate never reuses a script's id,
 * and each thread has its own isolate, so no name is stale, wherever the collector has moved
 * things.
 */
UNWIND_NOINLINE __u64 node_frame_at(const struct node_state *state, const struct jit_walk *jit,
				    __u64 kind, __u64 place)
{
	if (!state || !jit)
		return 0;

	const struct node_layout *layout = node_layout_of(jit);
	struct stack_id hash = jit->seed;

	stack_id_add(&hash, layout->salt);
	stack_id_add(&hash, kind << 32 | jit->tid);
	stack_id_add(&hash, state->function.script);
	stack_id_add(&hash, (__u64)state->function.script_id << 32 | state->function.id);
	stack_id_add(&hash, place);
	/* Nor does it reuse the number of an optimisation. */
	if (state->tier == NODE_OPTIMISED)
		stack_id_add(&hash, node_field(jit, state->code_data, layout->deopt_id));
	return runtime_frame(hash, jit->layout.runtime_id);
}

/* Sets the walk's frame to `function` at `offset` in its `tier`. Returns false if it cannot. */
UNWIND_INLINE bool node_name_frame(struct node_state *state, struct jit_walk *jit,
				   struct unwind_walk *walk)
{
	walk->word = node_frame_at(state, jit, state->tier, state->offset);
	if (runtime_knows((void *)jit->env, walk->word))
		return true;

	/* A frame that lacks its position only this time must not stand for its offset. */
	state->has_failed = jit->n_steps >= NODE_WALK_STEPS;
	if (state->has_failed)
		state->tier = NODE_UNPLACED;
	if (state->tier == NODE_OPTIMISED)
		node_place_optimised(state, jit, walk->interrupted);
	if (state->tier == NODE_BASELINE)
		node_leave_baseline(state, jit);
	node_find_position(state, jit);
	/* Return addresses recur. A sample's own instruction seldom does, but its position will. */
	if (state->has_failed || walk->interrupted)
		walk->word = node_frame_at(state, jit, NODE_BY_POSITION, state->position);
	return runtime_knows((void *)jit->env, walk->word) ||
	       node_send_record(state, jit, walk->word);
}
