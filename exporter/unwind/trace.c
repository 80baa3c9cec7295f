#include "exporter/unwind/trace.h"

#define MAX_DEPTH (1 << 28)

struct trace trace_begin(const struct machine *machine, enum unwind_kind kind)
{
	struct trace trace = {
		.kind = kind,
		.popped_ra = NO_REGISTER,
		.anchor = NO_REGISTER,
		.depth = machine->call_bytes,
	};

	trace.saved_depth[UNWIND_SLOT_RA] = machine->call_bytes;
	return trace;
}

/* The depth of `base` + `offset`, given that of `base`. */
static int32_t offset_depth(int32_t base, int32_t offset)
{
	int64_t depth = (int64_t)base - offset;

	return base == DEPTH_UNKNOWN || depth > MAX_DEPTH || depth < -MAX_DEPTH ? DEPTH_UNKNOWN :
										  depth;
}

/* The first store of a callee-saved register is taken to save the caller's value. */
static void note_stores(struct trace *trace, const struct machine *machine,
			const struct instruction *instruction)
{
	int32_t depth = offset_depth(trace->depth, instruction->stored_at);

	for (int i = 0; i < 2 && depth > 0; i++, depth -= 8) {
		int slot = machine_slot(machine, instruction->stored[i]);

		if (instruction->stored[i] == trace->popped_ra && trace->popped_ra != NO_REGISTER) {
			slot = UNWIND_SLOT_RA;
			trace->popped_ra = NO_REGISTER;
		}
		if (slot >= 0 && !trace->saved_depth[slot])
			trace->saved_depth[slot] = depth;
	}
}

/* A function restores a register before it gives up the place where it saved it. */
static void set_depth(struct trace *trace, const struct machine *machine, int32_t depth)
{
	bool shrinks =
		depth != DEPTH_UNKNOWN && (trace->depth == DEPTH_UNKNOWN || depth < trace->depth);

	for (int slot = 0; shrinks && slot < UNWIND_SLOTS; slot++) {
		if (trace->saved_depth[slot] <= depth)
			continue;
		trace->saved_depth[slot] = 0;
		if (trace->anchor == machine->slot_registers[slot])
			trace->anchor = NO_REGISTER;
	}
	trace->depth = depth;
}

static void note_copy(struct trace *trace, const struct machine *machine,
		      const struct instruction *instruction)
{
	int slot = machine_slot(machine, instruction->to);
	int32_t from = DEPTH_UNKNOWN, depth;

	if (instruction->from == machine->sp)
		from = trace->depth;
	else if (instruction->from == trace->anchor && trace->anchor != NO_REGISTER)
		from = trace->anchor_depth;
	depth = offset_depth(from, instruction->addend);

	if (instruction->to == machine->sp) {
		set_depth(trace, machine, depth);
	} else if (depth != DEPTH_UNKNOWN &&
		   (slot == UNWIND_SLOT_FP ||
		    (slot == UNWIND_SLOT_AUX && trace->anchor == NO_REGISTER))) {
		trace->anchor = instruction->to;
		trace->anchor_depth = depth;
	}
}

/* Two kinds of function pop what they never pushed. */
static bool pop_too_much(struct trace *trace, const struct instruction *instruction)
{
	/* The child of clone() takes its arguments from its new stack. */
	if (trace->n_syscalls) {
		trace->kind = UNWIND_ROOT;
		return true;
	}
	/* vfork() keeps its return address from the child, which shares its stack. */
	trace->popped_ra = instruction->popped;
	return trace->depth == 0 && trace->popped_ra != NO_REGISTER;
}

bool trace_apply(struct trace *trace, const struct machine *machine,
		 const struct instruction *instruction)
{
	if (trace->kind == UNWIND_ROOT)
		return instruction->flow != FLOW_RETURN && instruction->flow != FLOW_INVALID;

	note_stores(trace, machine, instruction);
	note_copy(trace, machine, instruction);
	if (trace->depth != DEPTH_UNKNOWN && trace->depth < machine->call_bytes &&
	    instruction->to == machine->sp)
		return pop_too_much(trace, instruction);

	switch (instruction->flow) {
	case FLOW_SYSCALL:
		trace->n_syscalls++;
		return true;
	case FLOW_CALL:
		return trace->saved_depth[UNWIND_SLOT_RA];
	case FLOW_RETURN:
		return trace->depth == machine->call_bytes || trace->depth == DEPTH_UNKNOWN;
	default:
		return instruction->flow != FLOW_INVALID;
	}
}

struct unwind_rule trace_rule(const struct trace *trace, const struct machine *machine)
{
	struct unwind_rule rule = machine_entry_rule(machine, 0);

	if (trace->kind == UNWIND_ROOT || trace->kind == UNWIND_SIGNAL)
		return (struct unwind_rule){ .kind = trace->kind };
	if (trace->depth == DEPTH_UNKNOWN && trace->anchor == NO_REGISTER)
		return (struct unwind_rule){ .kind = UNWIND_NO_RULE };

	rule.kind = trace->kind;
	rule.cfa_register = trace->depth == DEPTH_UNKNOWN ? trace->anchor : machine->sp;
	rule.cfa_offset = trace->depth == DEPTH_UNKNOWN ? trace->anchor_depth : trace->depth;
	if (trace->popped_ra != NO_REGISTER) {
		rule.place[UNWIND_SLOT_RA] = UNWIND_IN_REGISTER;
		rule.base[UNWIND_SLOT_RA] = trace->popped_ra;
		rule.offset[UNWIND_SLOT_RA] = 0;
	}
	for (int slot = 0; slot < UNWIND_SLOTS; slot++) {
		if (!trace->saved_depth[slot])
			continue;
		rule.place[slot] = UNWIND_AT_CFA;
		rule.base[slot] = 0;
		rule.offset[slot] = -trace->saved_depth[slot];
	}
	return rule;
}
