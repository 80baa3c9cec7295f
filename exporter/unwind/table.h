/* Builds a file's unwind table (bpf/unwind/unwind_table.h). Only a worker may build one. */
#pragma once

#include <cpulens/collector.h>
#include <glib.h>
#include <libelf.h>

/* A file with no unwind information gives a table of no rows. */
int unwind_table_build(Elf *elf, GBytes **ret, struct error *err);

/* A table of no rows, for a file that cannot be read. */
GBytes *unwind_table_empty(void);

/* Whether the sizes in the header fit, the rows are in order, and each names a rule that exists. */
bool unwind_table_is_valid(GBytes *table);

/* The address ranges of the functions in a file's call frame information. */
struct function_ranges;

struct function_ranges *function_ranges_new(Elf *elf);
void function_ranges_free(struct function_ranges *ranges);
/* Both addresses are link-time addresses, not file offsets. */
bool function_ranges_find(const struct function_ranges *ranges, uint64_t address,
			  uint64_t *ret_start);
