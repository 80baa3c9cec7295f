/* Builds a file's unwind table (bpf/unwind/unwind_table.h). This parses, so only workers call it.
 */
#pragma once

#include <cpulens/collector.h>
#include <glib.h>
#include <libelf.h>

/* A file with nothing to unwind by gives a table of no rows. */
int unwind_table_build(Elf *elf, GBytes **ret, struct error *err);

/* A table of no rows, for a file that cannot be read. */
GBytes *unwind_table_empty(void);

/* Whether the sizes in the header fit, the rows are in order, and each names a rule that exists. */
bool unwind_table_is_valid(GBytes *table);

/* Where the functions that the file's call frame information describes begin and end. */
struct function_ranges;

struct function_ranges *function_ranges_new(Elf *elf);
void function_ranges_free(struct function_ranges *ranges);
/* Both are addresses as the file is linked, not offsets. */
bool function_ranges_find(const struct function_ranges *ranges, uint64_t address,
			  uint64_t *ret_start);
