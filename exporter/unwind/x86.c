/* x86-64's encodings, from volume 2, appendix A of Intel's manual. */
#include "exporter/unwind/instruction.h"

#define RBP 6
#define RSP 7

#define REX_B 1
#define REX_R 4
#define REX_W 8

/*
 * What follows each opcode:  . nothing  m ModRM  b one byte  w two  e three  z four (two after 66)
 * q as z, or eight after REX.W  a eight  M ModRM and b  Z ModRM and z  p it is a prefix  x invalid
 */
static const char one_byte_forms[] = "mmmmbzxxmmmmbzxx"
				     "mmmmbzxxmmmmbzxx"
				     "mmmmbzpxmmmmbzpx"
				     "mmmmbzpxmmmmbzpx"
				     "pppppppppppppppp"
				     "................"
				     "xxxmppppzZbM...."
				     "bbbbbbbbbbbbbbbb"
				     "MZxMmmmmmmmmmmmm"
				     "..........x....."
				     "aaaa....bz......"
				     "bbbbbbbbqqqqqqqq"
				     "MMw.xxMZe.xx.bxx"
				     "mmmmxxx.mmmmmmmm"
				     "bbbbbbbbzzxb...."
				     "pxpp..mm......mm";

static const char two_byte_forms[] = "mmmmx.....x.xmxx"
				     "mmmmmmmmmmmmmmmm"
				     "mmmmxxxxmmmmmmmm"
				     "......x.xxxxxxxx"
				     "mmmmmmmmmmmmmmmm"
				     "mmmmmmmmmmmmmmmm"
				     "mmmmmmmmmmmmmmmm"
				     "MMMMmmm.mmxxmmmm"
				     "zzzzzzzzzzzzzzzz"
				     "mmmmmmmmmmmmmmmm"
				     "...mMmmm...mMmmm"
				     "mmmmmmmmmmMmmmmm"
				     "mmMmMMMm........"
				     "mmmmmmmmmmmmmmmm"
				     "mmmmmmmmmmmmmmmm"
				     "mmmmmmmmmmmmmmmm";

static const uint8_t dwarf_numbers[] = { 0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15 };

struct fields {
	uint8_t rex;
	bool is_16_bit;
	unsigned int opcode; /* its map (1 for 0f, 2 for 0f 38, ...) above its byte */
	uint8_t extension;   /* ModRM's middle field, as a part of the opcode */
	uint8_t reg, rm;     /* the register operands */
	uint8_t base;	     /* of a memory operand that has no index */
	bool is_rip_relative;
	int64_t displacement, immediate;
};

static uint8_t name_register(const struct fields *fields, uint8_t bits, uint8_t rex_bit)
{
	return dwarf_numbers[(bits & 7) + (fields->rex & rex_bit ? 8 : 0)];
}

/* Returns the opcode's form. */
static char read_opcode(struct reader *code, struct fields *fields)
{
	uint8_t byte = reader_byte(code), map = 0;

	for (int i = 0; i < 14 && one_byte_forms[byte] == 'p'; i++, byte = reader_byte(code)) {
		fields->is_16_bit |= byte == 0x66;
		fields->rex = byte >> 4 == 4 ? byte : 0;
	}
	if (byte == 0x0f) {
		byte = reader_byte(code);
		map = byte == 0x38 ? 2 : byte == 0x3a ? 3 : 1;
		if (map > 1)
			byte = reader_byte(code);
	} else if (byte == 0xc5 || byte == 0xc4 || byte == 0x62) { /* VEX and EVEX */
		map = reader_unsigned(code, byte == 0xc5 ? 1 : byte == 0xc4 ? 2 : 3) & 7;
		map = byte == 0xc5 ? 1 : map;
		byte = reader_byte(code);
	}
	fields->opcode = map << 8 | byte;
	return map == 0 ? one_byte_forms[byte] :
	       map == 1 ? two_byte_forms[byte] :
	       map == 3 ? 'M' :
			  'm';
}

static void read_modrm(struct reader *code, struct fields *fields)
{
	uint8_t modrm = reader_byte(code), mode = modrm >> 6, base = modrm & 7;
	bool has_index = false, has_base;

	fields->extension = modrm >> 3 & 7;
	fields->reg = name_register(fields, fields->extension, REX_R);
	if (mode == 3) {
		fields->rm = name_register(fields, base, REX_B);
		return;
	}
	fields->is_rip_relative = mode == 0 && base == 5;
	if (base == 4) {
		uint8_t sib = reader_byte(code);

		has_index = (sib >> 3 & 7) != 4 || fields->rex & 2;
		base = sib & 7;
	}
	has_base = mode != 0 || base != 5;
	if (has_base && !has_index)
		fields->base = name_register(fields, base, REX_B);
	if (mode != 0 || !has_base)
		fields->displacement = reader_signed(code, mode == 1 ? 1 : 4);
}

static unsigned int count_immediate_bytes(const struct fields *fields, char form)
{
	/* Of these two groups, only TEST has an immediate. */
	if ((fields->opcode == 0xf6 || fields->opcode == 0xf7) && fields->extension < 2)
		form = fields->opcode == 0xf6 ? 'b' : 'z';

	switch (form) {
	case 'b':
	case 'M':
		return 1;
	case 'w':
		return 2;
	case 'e':
		return 3;
	case 'q':
	case 'z':
	case 'Z':
		if (fields->rex & REX_W)
			return form == 'q' ? 8 : 4;
		return fields->is_16_bit ? 2 : 4;
	case 'a':
		return 8;
	default:
		return 0;
	}
}

static enum flow find_flow(const struct fields *fields)
{
	switch (fields->opcode) {
	case 0x70 ... 0x7f:
	case 0xe0 ... 0xe3:
	case 0x180 ... 0x18f:
		return FLOW_BRANCH;
	case 0xe8:
		return FLOW_CALL;
	case 0xe9:
	case 0xeb:
		return FLOW_JUMP;
	case 0xc2:
	case 0xc3:
		return FLOW_RETURN;
	case 0xcc:
	case 0xf4:
	case 0x10b:
		return FLOW_TRAP;
	case 0x105:
		return FLOW_SYSCALL;
	case 0xff:
		if (fields->extension == 4)
			return fields->is_rip_relative ? FLOW_RETURN : FLOW_COMPUTED_JUMP;
		return fields->extension == 2 ? FLOW_CALL : FLOW_NEXT;
	default:
		return FLOW_NEXT;
	}
}

static void find_push_or_pop(const struct fields *fields, struct instruction *ret)
{
	uint8_t named = name_register(fields, fields->opcode, REX_B);

	switch (fields->opcode) {
	case 0x50 ... 0x57:
		ret->stored[0] = named;
		ret->stored_at = -8;
		/* fall through */
	case 0x68:
	case 0x6a:
	case 0x9c:
		instruction_set_copy(ret, RSP, RSP, -8);
		break;
	case 0xff:
		if (fields->extension == 6)
			instruction_set_copy(ret, RSP, RSP, -8);
		break;
	case 0x58 ... 0x5f:
		ret->popped = named;
		instruction_set_copy(ret, RSP, named == RSP ? NO_REGISTER : RSP, 8);
		break;
	case 0x8f:
	case 0x9d:
		instruction_set_copy(ret, RSP, RSP, 8);
		break;
	case 0xc8: /* enter */
		instruction_set_copy(ret, RSP, NO_REGISTER, 0);
		break;
	case 0xc9: /* leave */
		instruction_set_copy(ret, RSP, RBP, 8);
		break;
	}
}

static void note_copy(struct instruction *ret, uint8_t to, uint8_t from, int64_t addend)
{
	if (to == RSP || (from == RSP && to != NO_REGISTER))
		instruction_set_copy(ret, to, from, addend);
}

static void find_arithmetic(const struct fields *fields, struct instruction *ret)
{
	switch (fields->opcode) {
	case 0x81:
	case 0x83:
		if (fields->extension == 0 || fields->extension == 5) /* add, sub */
			note_copy(ret, fields->rm, fields->rm,
				  fields->extension ? -fields->immediate : fields->immediate);
		else if (fields->extension != 7) /* cmp */
			note_copy(ret, fields->rm, NO_REGISTER, 0);
		break;
	case 0x89: /* mov */
		note_copy(ret, fields->rm, fields->reg, 0);
		if (fields->base == RSP && fields->rex & REX_W) {
			ret->stored[0] = fields->reg;
			ret->stored_at = fields->displacement;
		}
		break;
	case 0x8b: /* mov */
		note_copy(ret, fields->reg, fields->rm, 0);
		break;
	case 0x8d: /* lea */
		note_copy(ret, fields->reg, fields->base, fields->displacement);
		break;
	case 0x87: /* xchg */
		note_copy(ret, fields->reg, NO_REGISTER, 0);
		/* fall through */
	case 0x01: /* add */
	case 0x21: /* and */
	case 0x29: /* sub */
		note_copy(ret, fields->rm, NO_REGISTER, 0);
		break;
	case 0x03:
	case 0x23:
	case 0x2b:
	case 0x140 ... 0x14f: /* cmov */
		note_copy(ret, fields->reg, NO_REGISTER, 0);
		break;
	}
}

/* mold fills the space between object files with zeros, which no compiler writes as code. */
static bool skip_zeros(struct reader *code)
{
	static const uint8_t zeros[FUNCTION_ALIGNMENT];
	size_t size = FUNCTION_ALIGNMENT - code->address % FUNCTION_ALIGNMENT;

	return size > 1 && size <= code->left && memcmp(code->next, zeros, size) == 0 &&
	       reader_skip(code, size);
}

static void decode(struct reader *code, struct instruction *ret)
{
	struct fields fields = { .reg = NO_REGISTER, .rm = NO_REGISTER, .base = NO_REGISTER };
	char form = read_opcode(code, &fields);
	unsigned int immediate_bytes;

	if (form == 'x' || form == 'p') {
		ret->flow = FLOW_INVALID;
		return;
	}
	if (form == 'm' || form == 'M' || form == 'Z')
		read_modrm(code, &fields);
	immediate_bytes = count_immediate_bytes(&fields, form);
	if (immediate_bytes)
		fields.immediate = reader_signed(code, immediate_bytes);

	ret->flow = find_flow(&fields);
	ret->is_padding = (fields.opcode == 0x90 && !fields.rex) || fields.opcode == 0xcc ||
			  fields.opcode == 0x11f;
	if (ret->flow != FLOW_NEXT && ret->flow != FLOW_RETURN && immediate_bytes)
		ret->target = code->address + fields.immediate;
	else if (fields.opcode == 0x8d && fields.is_rip_relative)
		ret->target = code->address + fields.displacement;
	find_push_or_pop(&fields, ret);
	find_arithmetic(&fields, ret);
}

void x86_decode(struct reader *code, struct instruction *ret)
{
	ret->is_padding = skip_zeros(code);
	if (!ret->is_padding)
		decode(code, ret);
}
