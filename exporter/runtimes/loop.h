/* Finds an interpreter in an ELF file, which may be stripped. Only workers call this. */
#pragma once

#include "bpf/shared/interpreter.h"
#include "exporter/worker/elf_file.h"

/* Whether the file itself defines that symbol, exported or not. */
bool defined_symbol(const struct elf_file *file, const char *name, GElf_Sym *ret);

/* Sets the interpreter's `loop` to that function, and to the parts that were split from it. */
bool loop_locate(const struct elf_file *file, const GElf_Sym *function, struct interpreter *ret);
