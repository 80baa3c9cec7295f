#include "exporter/unwind/frame_state.h"

#define MAX_DEPTH (1 << 28)

struct frame_state frame_state_at_entry(const struct machine *machine, enum unwind_kind kind)
{
	struct frame_state state = {
		.kind = kind,
		.popped_ra = NO_REGISTER,
		.anchor = NO_REGISTER,
		.depth = machine->call_bytes,
	};

	state.saved_depth[UNWIND_SLOT_RA] = machine->call_bytes;
	return state;
}

/* The depth of `base` + `offset`, given that of `base`. */
static int32_t offset_depth(int32_t base, int32_t offset)
{
	int64_t depth = (int64_t)base - offset;

	return base == DEPTH_UNKNOWN || depth > MAX_DEPTH || depth < -MAX_DEPTH ? DEPTH_UNKNOWN :
										  depth;
}

/* The first store of a callee-saved register is taken to save the caller's value. */
static void note_stores(struct frame_state *state, const struct machine *machine,
			const struct instruction *instruction)
{
	int32_t depth = offset_depth(state->depth, instruction->stored_at);

	for (int i = 0; i < 2 && depth > 0; i++, depth -= 8) {
		int slot = machine_slot(machine, instruction->stored[i]);

		if (instruction->stored[i] == state->popped_ra && state->popped_ra != NO_REGISTER) {
			slot = UNWIND_SLOT_RA;
			state->popped_ra = NO_REGISTER;
		}
		if (slot >= 0 && !state->saved_depth[slot])
			state->saved_depth[slot] = depth;
	}
}

/* When the stack shrinks past a saved register, the function has already restored it. */
static void set_depth(struct frame_state *state, const struct machine *machine, int32_t depth)
{
	bool shrinks =
		depth != DEPTH_UNKNOWN && (state->depth == DEPTH_UNKNOWN || depth < state->depth);

	for (int slot = 0; shrinks && slot < UNWIND_SLOTS; slot++) {
		if (state->saved_depth[slot] <= depth)
			continue;
		state->saved_depth[slot] = 0;
		if (state->anchor == machine->slot_registers[slot])
			state->anchor = NO_REGISTER;
	}
	state->depth = depth;
}

static void note_copy(struct frame_state *state, const struct machine *machine,
		      const struct instruction *instruction)
{
	int slot = machine_slot(machine, instruction->to);
	int32_t from = DEPTH_UNKNOWN, depth;

	if (instruction->from == machine->sp)
		from = state->depth;
	else if (instruction->from == state->anchor && state->anchor != NO_REGISTER)
		from = state->anchor_depth;
	depth = offset_depth(from, instruction->addend);

	if (instruction->to == machine->sp) {
		set_depth(state, machine, depth);
	} else if (depth != DEPTH_UNKNOWN &&
		   (slot == UNWIND_SLOT_FP ||
		    (slot == UNWIND_SLOT_AUX && state->anchor == NO_REGISTER))) {
		state->anchor = instruction->to;
		state->anchor_depth = depth;
	}
}

/* Two kinds of function pop what they never pushed. */
static bool pop_past_frame(struct frame_state *state, const struct instruction *instruction)
{
	/* The child of clone() takes its arguments from its new stack. */
	if (state->n_syscalls) {
		state->kind = UNWIND_ROOT;
		return true;
	}
	/* vfork() holds its return address in a register, since the child shares its stack. */
	state->popped_ra = instruction->popped;
	return state->depth == 0 && state->popped_ra != NO_REGISTER;
}

bool frame_state_apply(struct frame_state *state, const struct machine *machine,
		       const struct instruction *instruction)
{
	if (state->kind == UNWIND_ROOT)
		return instruction->flow != FLOW_RETURN && instruction->flow != FLOW_INVALID;

	note_stores(state, machine, instruction);
	note_copy(state, machine, instruction);
	if (state->depth != DEPTH_UNKNOWN && state->depth < machine->call_bytes &&
	    instruction->to == machine->sp)
		return pop_past_frame(state, instruction);

	switch (instruction->flow) {
	case FLOW_SYSCALL:
		state->n_syscalls++;
		return true;
	case FLOW_CALL:
		return state->saved_depth[UNWIND_SLOT_RA];
	case FLOW_RETURN:
		return state->depth == machine->call_bytes || state->depth == DEPTH_UNKNOWN;
	default:
		return instruction->flow != FLOW_INVALID;
	}
}

struct unwind_rule frame_state_rule(const struct frame_state *state, const struct machine *machine)
{
	struct unwind_rule rule = machine_entry_rule(machine, 0);

	if (state->kind == UNWIND_ROOT || state->kind == UNWIND_SIGNAL)
		return (struct unwind_rule){ .kind = state->kind };
	if (state->depth == DEPTH_UNKNOWN && state->anchor == NO_REGISTER)
		return (struct unwind_rule){ .kind = UNWIND_NO_RULE };

	rule.kind = state->kind;
	rule.cfa_register = state->depth == DEPTH_UNKNOWN ? state->anchor : machine->sp;
	rule.cfa_offset = state->depth == DEPTH_UNKNOWN ? state->anchor_depth : state->depth;
	if (state->popped_ra != NO_REGISTER) {
		rule.place[UNWIND_SLOT_RA] = UNWIND_IN_REGISTER;
		rule.base[UNWIND_SLOT_RA] = state->popped_ra;
		rule.offset[UNWIND_SLOT_RA] = 0;
	}
	for (int slot = 0; slot < UNWIND_SLOTS; slot++) {
		if (!state->saved_depth[slot])
			continue;
		rule.place[slot] = UNWIND_AT_CFA;
		rule.base[slot] = 0;
		rule.offset[slot] = -state->saved_depth[slot];
	}
	return rule;
}
