/* Finds an interpreter's eval loop in an ELF file, which may be stripped. Only workers call this.
 */
#pragma once

#include "bpf/shared/interpreter.h"
#include "exporter/base/elf_file.h"

/* Whether the file itself defines that symbol, exported or not. */
bool defined_symbol(const struct elf_file *file, const char *name, GElf_Sym *ret);

/* Sets `ret->eval_loop` to that function and to the cold parts that were split off from it. */
bool eval_loop_locate(const struct elf_file *file, const GElf_Sym *function,
		      struct interpreter *ret);

/* Sets `ret->entry` to that function. */
bool eval_loop_locate_entry(const struct elf_file *file, const GElf_Sym *function,
			    struct interpreter *ret);
