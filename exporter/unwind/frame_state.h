/* The layout of a function's stack frame at one instruction, derived from those before it. */
#pragma once

#include "exporter/unwind/instruction.h"

#define DEPTH_UNKNOWN INT32_MIN

struct frame_state {
	uint8_t kind; /* of its rule */
	uint8_t n_syscalls;
	uint8_t popped_ra; /* the register that holds a popped return address, or NO_REGISTER */
	uint8_t anchor;	   /* a register that holds a copy of the stack pointer, or NO_REGISTER */
	int32_t depth;	   /* of the stack pointer below the CFA */
	int32_t anchor_depth;
	int32_t saved_depth[UNWIND_SLOTS]; /* 0 if the register has not been saved */
};

/* Returns the state at a function's first instruction. */
struct frame_state frame_state_at_entry(const struct machine *machine, enum unwind_kind kind);

/* Applies an instruction. Returns false if no valid function could run it in this state. */
bool frame_state_apply(struct frame_state *state, const struct machine *machine,
		       const struct instruction *instruction);

struct unwind_rule frame_state_rule(const struct frame_state *state, const struct machine *machine);
