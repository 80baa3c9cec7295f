/* The common instructions of x86-64, from volume 2 of Intel's manual. A part of unwind_scan.h. */
#pragma once

#include "bpf/unwind/x86_call.h"

/*
 * Register numbers in instructions. Of those that matter here, only these two differ from DWARF's.
 */
#define X86_RSP 4
#define X86_RBP 5

#define X86_REX_B 1
#define X86_REX_R 4
#define X86_REX_W 8

enum x86_form {
	X86_KNOWN = 1,
	X86_MODRM = 2,
	X86_BYTE = 4, /* an immediate follows */
	X86_LONG = 8,
	X86_SETS_REG = 16,
	X86_SETS_RM = 32,
	X86_SETS_NAMED = 64, /* the register in the opcode's low bits */

	X86_TO_REG = X86_MODRM | X86_SETS_REG,
	X86_TO_RM = X86_MODRM | X86_SETS_RM,
};

/* 0 for an opcode that the scan does not know. */
UNWIND_INLINE __u8 x86_one_byte_form(__u8 opcode)
{
	/* add, or, adc, sbb, and, sub, xor and cmp, each in six forms */
	if (opcode < 0x40 && opcode % 8 >= 4)
		return opcode % 8 == 4 ? X86_BYTE : opcode % 8 == 5 ? X86_LONG : 0;
	if (opcode < 0x40)
		return opcode >= 0x38 ? X86_MODRM : opcode & 2 ? X86_TO_REG : X86_TO_RM;

	switch (opcode) {
	case 0x50 ... 0x5f: /* push, pop */
	case 0x98 ... 0x99: /* cdqe, cqo */
	case 0xa4 ... 0xa7: /* strings */
	case 0xaa ... 0xaf:
	case 0xc3: /* ret */
		return X86_KNOWN;
	case 0x90 ... 0x97: /* nop, xchg */
		return X86_SETS_NAMED;
	case 0x6a:	    /* push */
	case 0x70 ... 0x7f: /* jcc */
	case 0xa8:	    /* test */
	case 0xe2 ... 0xe3: /* loop, jrcxz */
	case 0xeb:	    /* jmp */
		return X86_BYTE;
	case 0x68:	    /* push */
	case 0xa9:	    /* test */
	case 0xe8 ... 0xe9: /* call, jmp */
		return X86_LONG;
	case 0xb8 ... 0xbf: /* mov */
		return X86_SETS_NAMED | X86_LONG;
	case 0x84 ... 0x85: /* test */
		return X86_MODRM;
	case 0x63:	    /* movsxd */
	case 0x8a ... 0x8b: /* mov */
	case 0x8d:	    /* lea */
		return X86_TO_REG;
	case 0x69: /* imul */
	case 0x6b:
		return X86_TO_REG | (opcode & 2 ? X86_BYTE : X86_LONG);
	case 0x88 ... 0x89: /* mov */
	case 0xd0 ... 0xd3: /* shifts */
	case 0xf6 ... 0xf7: /* test, not, neg, mul, div */
	case 0xfe ... 0xff: /* inc, dec, call, jmp, push */
		return X86_TO_RM;
	case 0x80: /* arithmetic */
	case 0x83:
	case 0xc0 ... 0xc1: /* shifts */
	case 0xc6:	    /* mov */
		return X86_TO_RM | X86_BYTE;
	case 0x81:
	case 0xc7:
		return X86_TO_RM | X86_LONG;
	default:
		return 0;
	}
}

UNWIND_INLINE __u8 x86_two_byte_form(__u8 opcode)
{
	switch (opcode) {
	case 0x05: /* syscall */
	case 0x31: /* rdtsc */
		return X86_KNOWN;
	case 0x10 ... 0x1f: /* SSE, prefetch, endbr64, nop */
	case 0x28 ... 0x2b:
	case 0x2e ... 0x2f:
	case 0x51 ... 0x6f:
	case 0xd8 ... 0xfe:
		return X86_MODRM;
	case 0x2c ... 0x2d: /* cvt */
	case 0x40 ... 0x4f: /* cmov */
	case 0xaf:	    /* imul */
	case 0xb6 ... 0xb8: /* movzx, popcnt */
	case 0xbc ... 0xbf: /* bsf, bsr, movsx */
		return X86_TO_REG;
	case 0x7e ... 0x7f: /* movd, movdqa */
	case 0x90 ... 0x9f: /* setcc */
		return X86_TO_RM;
	case 0x80 ... 0x8f: /* jcc */
		return X86_LONG;
	default:
		return 0;
	}
}

UNWIND_INLINE __u8 x86_next(struct unwind_scan *scan)
{
	return scan->bytes[scan->length++ % sizeof(scan->bytes)];
}

UNWIND_INLINE __u8 x86_register(const struct unwind_scan *scan, __u8 bits, __u8 rex_bit)
{
	return bits % 8 + (scan->rex & rex_bit ? 8 : 0);
}

UNWIND_INLINE __u8 x86_dwarf_number(__u8 number)
{
	return number == X86_RBP ? UNWIND_FP : number == UNWIND_FP ? 0 : number;
}

/* One prefix is enough for SSE, `rep`, `lock` and thread-local storage. */
UNWIND_INLINE void x86_read_opcode(struct unwind_scan *scan)
{
	__u8 byte = x86_next(scan);

	scan->is_16_bit = byte == 0x66;
	if (byte == 0x64 || byte == 0x66 || byte == 0xf0 || byte == 0xf2 || byte == 0xf3)
		byte = x86_next(scan);
	scan->rex = byte >> 4 == 4 ? byte : 0;
	if (scan->rex)
		byte = x86_next(scan);
	scan->opcode = byte == 0x0f ? 0x100 | x86_next(scan) : byte;
	UNWIND_BARRIER();
	scan->form = scan->opcode >> 8 ? x86_two_byte_form(scan->opcode) :
					 x86_one_byte_form(scan->opcode);
	UNWIND_BARRIER();
}

/* Returns the base register of an operand in memory, or 0. */
UNWIND_INLINE __u8 x86_read_address(struct unwind_scan *scan)
{
	__u8 modrm = x86_next(scan), mode = modrm >> 6, base = modrm % 8;

	scan->modrm = modrm;
	if (mode == 3)
		return 0;
	scan->form &= ~X86_SETS_RM;
	if (base == X86_RSP)
		base = x86_next(scan) % 8;
	if (mode == 0 && base == X86_RBP) {
		scan->length += 4;
		return 0;
	}
	scan->length += mode == 2 ? 4 : mode;
	return x86_register(scan, base, X86_REX_B);
}

UNWIND_INLINE void x86_read_immediate(struct unwind_scan *scan)
{
	__u64 at = scan->length % 16;

	/* In this group, only `test` has an immediate. */
	if ((scan->opcode | 1) == 0xf7 && scan->modrm / 8 % 8 < 2)
		scan->form = scan->opcode & 1 ? X86_LONG : X86_BYTE;
	UNWIND_BARRIER();
	UNWIND_BARRIER_VAR(at);
	__builtin_memcpy(&scan->immediate, &scan->bytes[at % 16], sizeof(scan->immediate));
	if (scan->form & X86_BYTE) {
		scan->immediate = (scan->immediate & 0x7f) - (scan->immediate & 0x80);
		scan->length++;
	} else if (scan->form & X86_LONG) {
		scan->length += !(scan->rex & X86_REX_W)    ? (scan->is_16_bit ? 2 : 4) :
				scan->form & X86_SETS_NAMED ? 8 :
							      4;
	}
	UNWIND_BARRIER();
}

UNWIND_INLINE __u32 x86_call(struct unwind_scan *scan)
{
	scan->has_called = true;
	return scan->sp_is_uncertain ? SCAN_GIVES_UP : SCAN_GOING;
}

UNWIND_INLINE __u32 x86_push(struct unwind_walk *walk, __u8 number)
{
	scan_move_sp(&walk->scan, -8);
	scan_store(walk, x86_dwarf_number(number), walk->scan.sp);
	return SCAN_GOING;
}

UNWIND_INLINE __u32 x86_pop(struct unwind_walk *walk, __u8 number)
{
	if (number == X86_RSP || (number == X86_RBP && walk->scan.sp_is_uncertain))
		return SCAN_GIVES_UP;
	scan_load(walk, x86_dwarf_number(number), walk->scan.sp);
	scan_move_sp(&walk->scan, 8);
	return SCAN_GOING;
}

/* `mov %rsp, %rbp`: the function is still in its prologue, and makes its frame record here. */
UNWIND_INLINE __u32 x86_make_record(struct unwind_walk *walk)
{
	if (walk->scan.has_called)
		return SCAN_GIVES_UP;
	x86_pop(walk, X86_RBP);
	return SCAN_RETURNS;
}

UNWIND_INLINE __u32 x86_set_register(struct unwind_walk *walk)
{
	struct unwind_scan *scan = &walk->scan;
	__u8 reg = x86_register(scan, scan->modrm / 8, X86_REX_R), extension = reg % 8;
	__u8 rm = x86_register(scan, scan->modrm, X86_REX_B), form = scan->form;
	__u8 to = form & X86_SETS_NAMED ? x86_register(scan, scan->opcode, X86_REX_B) :
		  form & X86_SETS_REG	? reg :
		  form & X86_SETS_RM	? rm :
					  0;
	bool is_arithmetic = (scan->opcode | 3) == 0x83;

	if (is_arithmetic && extension == 7) /* cmp */
		return SCAN_GOING;
	if (to == X86_RSP) {
		if (!is_arithmetic || !(scan->rex & X86_REX_W) || extension % 5) /* add, sub */
			return SCAN_GIVES_UP;
		scan_move_sp(scan, extension ? -(__u32)scan->immediate : (__u32)scan->immediate);
		return SCAN_GOING;
	}
	if (to == X86_RBP && (scan->opcode | 2) == 0x8b && scan->modrm >> 6 == 3 &&
	    reg + rm == X86_RBP + X86_RSP)
		return x86_make_record(walk);
	scan_overwrite(walk, x86_dwarf_number(to));
	return SCAN_GOING;
}

UNWIND_INLINE __u32 x86_execute(struct unwind_walk *walk)
{
	struct unwind_scan *scan = &walk->scan;
	__u8 extension = scan->modrm / 8 % 8;

	switch (scan->opcode) {
	case 0x50 ... 0x57:
		return x86_push(walk, x86_register(scan, scan->opcode, X86_REX_B));
	case 0x68:
	case 0x6a:
		return x86_push(walk, 0);
	case 0x58 ... 0x5f:
		return x86_pop(walk, x86_register(scan, scan->opcode, X86_REX_B));
	case 0x70 ... 0x7f:
	case 0xe2 ... 0xe3:
	case 0x180 ... 0x18f:
		return scan_jump(scan, scan->pc + scan->immediate, true);
	case 0xe9:
	case 0xeb:
		return scan_jump(scan, scan->pc + scan->immediate, false);
	case 0xc3:
		return SCAN_RETURNS;
	case 0xe8:
		return x86_call(scan);
	case 0xff:
		if (extension >= 2)
			return extension == 2 ? x86_call(scan) :
			       extension == 6 ? x86_push(walk, 0) :
						SCAN_GIVES_UP;
		break;
	}
	return x86_set_register(walk);
}

UNWIND_INLINE __u32 scan_instruction(struct unwind_walk *walk, void *env)
{
	struct unwind_scan *scan = &walk->scan;
	__u64 size_bytes = walk->code.end - scan->pc;

	UNWIND_BARRIER_VAR(size_bytes);
	if (size_bytes > 16)
		size_bytes = 16;
	if (!unwind_read(env, scan->pc, scan->bytes, size_bytes))
		return SCAN_GIVES_UP;
	scan->length = scan->modrm = 0;
	x86_read_opcode(scan);
	if (!scan->form)
		return SCAN_GIVES_UP;
	/* Code that reads through a frame pointer has set it up, so the scan has nothing to add. */
	if (scan->form & X86_MODRM && x86_read_address(scan) == X86_RBP && scan->has_record)
		return SCAN_GIVES_UP;
	UNWIND_BARRIER();
	x86_read_immediate(scan);
	scan->pc += scan->length;
	return x86_execute(walk);
}

/*
 * A call that never returns leads the scan into the next function. The stack is 16-byte aligned at
 * a call, and off by a word at a function's entry, so the alignment check catches that case.
 */
UNWIND_INLINE bool scan_finish(struct unwind_walk *walk, void *env)
{
	const struct unwind_scan *scan = &walk->scan;
	__u64 place = walk->registers[UNWIND_SP] + scan->sp, address, before;

	walk->rule.cfa_offset = scan->sp + 8U;
	walk->rule.place[UNWIND_SLOT_RA] = UNWIND_AT_CFA;
	walk->rule.offset[UNWIND_SLOT_RA] = -8;
	return scan->sp >= scan->written && (!scan->has_called || place % 16 == 8) &&
	       unwind_read_word(env, place, &address) &&
	       unwind_read_word(env, address - 8, &before) && x86_ends_in_call(before);
}
