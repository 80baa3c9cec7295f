/* Rules for the stubs of a procedure linkage table. */
#pragma once

#include "exporter/unwind/rows.h"

#define PLT_ENTRY_BYTES 16

/*
 * For x86-64's lazy stubs. `rule` holds for the first `pushed` bytes of each stub, and after that
 * one more word is on the stack.
 */
void plt_add_entries(struct rows *rows, uint64_t start, uint64_t end,
		     const struct unwind_rule *rule, uint8_t pushed);

/* For a .plt section that has no CFI, as lld and every linker for arm64 leave it. */
void plt_add_rows(struct rows *rows, const struct machine *machine, struct reader plt);
