/*
 * A stripped program has no symbols for the runtime's variables, but its pclntab names the
 * functions that use them. So we take each address from the instructions of one such function.
 */
#pragma once

#include "exporter/runtimes/go/goroutine_layout.h"
#include "exporter/unwind/pclntab.h"

#define OPCODE_MOV 0x8b
#define OPCODE_LEA 0x8d

struct go_program {
	struct image image;
	struct pclntab table;
};

/* The variables that a routine's 64-bit x86 instructions with that opcode refer to, in order. */
GArray *go_list_variables(const struct go_program *program, struct go_range routine,
			  uint8_t opcode);

/* Finds the linked addresses of all its functions, and the offset of the first in the file. */
bool go_find_text(const struct go_program *program, struct go_range *ret, uint64_t *ret_offset);
