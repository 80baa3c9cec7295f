/* The function tables that every Go program carries, stripped or not. Only workers call this. */
#pragma once

#include <libelf.h>

#include "exporter/model/stack.h"

struct go_tables;

/* NULL if the file is no Go program, or its tables are damaged. `elf` must outlive the result. */
struct go_tables *go_tables_new(Elf *elf);
void go_tables_free(struct go_tables *tables);

/*
 * Fills `ret_lines`, the innermost inlined function first, for an address as the file is linked.
 * Returns how many there are: 0 if it is not in Go code. The strings live as long as `tables`.
 */
size_t go_tables_symbolize(struct go_tables *tables, uint64_t address, struct frame_line *ret_lines,
			   size_t max_lines);
