/* Inlined functions, source files and lines, from DWARF. Each unit is read when it is first hit. */
#pragma once

#include <elfutils/libdw.h>

#include "exporter/base/elf_file.h"
#include "exporter/model/stack.h"

struct dwarf_index;

bool has_dwarf(const struct elf_file *file);

/* NULL if the file has no DWARF, or too much to inflate. Call it once a file. */
Dwarf *dwarf_open(const struct elf_file *file);

/* `dwarf` must outlive the result. */
struct dwarf_index *dwarf_index_new(Dwarf *dwarf);
void dwarf_index_free(struct dwarf_index *index);

/*
 * Fills `ret_lines`, the innermost inlined function first, and returns how many there are. The last
 * is the real function, whose name alone may be NULL. If there are too many, those just inside it
 * are left out. The strings live as long as `index`.
 */
size_t dwarf_index_symbolize(struct dwarf_index *index, uint64_t address,
			     struct frame_line *ret_lines, size_t max_lines);
