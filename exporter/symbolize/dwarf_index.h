/* Finds inlined functions, files and lines in DWARF. Each unit is indexed on its first lookup. */
#pragma once

#include <elfutils/libdw.h>

#include "exporter/base/elf_file.h"
#include "exporter/model/stack.h"

struct dwarf_index;

bool has_dwarf(const struct elf_file *file);

/* NULL if the file has no DWARF, or too much to decompress. Call it only once for a file. */
Dwarf *dwarf_open(const struct elf_file *file);

/* `dwarf` must outlive the result. */
struct dwarf_index *dwarf_index_new(Dwarf *dwarf);
void dwarf_index_free(struct dwarf_index *index);

/*
 * Fills `ret_lines`, the innermost inlined function first, and returns how many there are. The last
 * is the function that the others are inlined in, and only its name may be NULL. If there are too
 * many, those just inside it are left out. The strings live as long as `index`.
 */
size_t dwarf_index_symbolize(struct dwarf_index *index, uint64_t address,
			     struct frame_line *ret_lines, size_t max_lines);
