/* arm64's encodings, from chapter C4 of the Arm Architecture Reference Manual. */
#include "exporter/unwind/instruction.h"

#define SP 31 /* in the fields that are read here; elsewhere it is the zero register */
#define NOP 0xd503201f

static uint32_t bits(uint32_t word, unsigned int low, unsigned int count)
{
	return word >> low & ((1U << count) - 1);
}

static int64_t signed_bits(uint32_t word, unsigned int low, unsigned int count)
{
	return sign_extend(word >> low, count);
}

static void find_flow(uint32_t word, uint64_t address, struct instruction *ret)
{
	uint32_t base = bits(word, 5, 5);

	if ((word & 0x7c000000) == 0x14000000) { /* b, bl */
		ret->flow = word >> 31 ? FLOW_CALL : FLOW_JUMP;
		ret->target = address + 4 * signed_bits(word, 0, 26);
	} else if (word >> 24 == 0x54 || (word & 0x7e000000) == 0x34000000) { /* b.cond, cbz */
		ret->flow = FLOW_BRANCH;
		ret->target = address + 4 * signed_bits(word, 5, 19);
	} else if ((word & 0x7e000000) == 0x36000000) { /* tbz */
		ret->flow = FLOW_BRANCH;
		ret->target = address + 4 * signed_bits(word, 5, 14);
	} else if ((word & 0xfeff0000) == 0xd61f0000) { /* br; veneers and stubs use x16 and x17 */
		ret->flow = base == 16 || base == 17 ? FLOW_RETURN : FLOW_COMPUTED_JUMP;
	} else if ((word & 0xfeff0000) == 0xd63f0000) { /* blr */
		ret->flow = FLOW_CALL;
	} else if (word >> 16 == 0xd65f) { /* ret */
		ret->flow = FLOW_RETURN;
	} else if ((word & 0xffe0001f) == 0xd4000001) { /* svc */
		ret->flow = FLOW_SYSCALL;
	} else if (word >> 24 == 0xd4 || word >> 16 == 0) { /* brk, hlt, udf */
		ret->flow = FLOW_TRAP;
	}
}

static void find_arithmetic(uint32_t word, struct instruction *ret)
{
	uint8_t to = bits(word, 0, 5), from = bits(word, 5, 5);

	if ((word & 0xbf800000) == 0x91000000 && (to == SP || from == SP)) { /* add, sub */
		int32_t amount = bits(word, 10, 12) << 12 * bits(word, 22, 1);

		instruction_set_copy(ret, to, from, bits(word, 30, 1) ? -amount : amount);
	} else if (to == SP && ((word & 0xbfe00000) == 0x8b200000 ||  /* add, sub a register */
				(word & 0xff800000) == 0x92000000)) { /* and */
		instruction_set_copy(ret, SP, NO_REGISTER, 0);
	}
}

/* A load or store whose base is the stack pointer. */
static void find_transfer(uint32_t word, struct instruction *ret)
{
	enum {
		POST_INDEX = 1,
		PRE_INDEX = 3
	} mode;
	bool is_vector = bits(word, 26, 1), is_pair = false;
	int32_t offset;

	if ((word & 0x3a000000) == 0x28000000) {
		is_pair = true;
		mode = bits(word, 23, 2);
		offset = signed_bits(word, 15, 7) * (4 << (word >> (is_vector ? 30 : 31)));
	} else if ((word & 0x3b200000) == 0x38000000) {
		mode = bits(word, 10, 2);
		offset = signed_bits(word, 12, 9);
	} else if ((word & 0xfb000000) == 0xf9000000) {
		mode = 0;
		offset = 8 * bits(word, 10, 12);
	} else {
		return;
	}

	if (mode == POST_INDEX || mode == PRE_INDEX)
		instruction_set_copy(ret, SP, SP, offset);
	if (!is_vector && !bits(word, 22, 1) && word >> 30 == (is_pair ? 2 : 3)) {
		ret->stored[0] = bits(word, 0, 5);
		ret->stored[1] = is_pair ? bits(word, 10, 5) : NO_REGISTER;
		ret->stored_at = mode == POST_INDEX ? 0 : offset;
	}
}

void arm64_decode(struct reader *code, struct instruction *ret)
{
	uint64_t address = code->address;
	uint32_t word = reader_unsigned(code, 4);

	ret->is_padding = word == NOP || word == 0;
	find_flow(word, address, ret);
	find_arithmetic(word, ret);
	if (bits(word, 5, 5) == SP)
		find_transfer(word, ret);
}
