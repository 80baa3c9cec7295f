/* Inlined functions, source files and lines, from DWARF. Each unit is read when it is first hit. */
#pragma once

#include <elfutils/libdw.h>

#include "exporter/model/stack.h"
#include "exporter/worker/elf_file.h"

struct dwarf_names;

bool dwarf_is_in(const struct elf_file *file);

/* NULL if the file has no DWARF, or too much to inflate. Call it once a file. */
Dwarf *dwarf_open(const struct elf_file *file);

/* `dwarf` must outlive the result. */
struct dwarf_names *dwarf_names_new(Dwarf *dwarf);
void dwarf_names_free(struct dwarf_names *names);

/*
 * Fills `ret_lines`, the innermost inlined function first, and returns how many there are. The last
 * is the real function, whose name alone may be NULL. If there are too many, those just inside it
 * are left out. The strings live as long as `names`.
 */
size_t dwarf_names_find(struct dwarf_names *names, uint64_t address, struct frame_line *ret_lines,
			size_t max_lines);
