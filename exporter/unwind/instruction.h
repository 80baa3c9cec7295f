/* Decodes as much of an instruction as bears on control flow and on the stack pointer. */
#pragma once

#include "exporter/unwind/image.h"

#define NO_REGISTER 0xff
#define FUNCTION_ALIGNMENT 16 /* as compilers have it by default */

enum flow {
	FLOW_NEXT,
	FLOW_CALL,
	FLOW_SYSCALL,
	FLOW_BRANCH, /* conditional */
	/* These never fall through to the next instruction. */
	FLOW_JUMP,
	FLOW_COMPUTED_JUMP,
	FLOW_RETURN, /* or a jump that can only be a tail call */
	FLOW_TRAP,
	FLOW_INVALID,
};

/* Registers are identified by their DWARF numbers. */
struct instruction {
	enum flow flow;
	bool is_padding;
	uint64_t target; /* of a direct call or jump, or an address that is taken; else 0 */

	/* to = from + addend, where one is the stack pointer. `from` is NO_REGISTER if unknown. */
	uint8_t to, from;
	int32_t addend;

	/* Registers that it stores side by side, at an offset from the old stack pointer. */
	uint8_t stored[2];
	int32_t stored_at;
	uint8_t popped; /* on x86-64 */
};

void x86_decode(struct reader *code, struct instruction *ret);
void arm64_decode(struct reader *code, struct instruction *ret);

/* Moves `code` past one instruction, and always by at least one byte. */
static inline struct instruction instruction_read(const struct machine *machine,
						  struct reader *code)
{
	struct instruction instruction = {
		.to = NO_REGISTER,
		.from = NO_REGISTER,
		.stored = { NO_REGISTER, NO_REGISTER },
		.popped = NO_REGISTER,
	};

	(machine->is_arm64 ? arm64_decode : x86_decode)(code, &instruction);
	if (code->failed)
		instruction.flow = FLOW_INVALID;
	return instruction;
}

static inline void instruction_set_copy(struct instruction *instruction, uint8_t to, uint8_t from,
					int32_t addend)
{
	instruction->to = to;
	instruction->from = from;
	instruction->addend = addend;
}
