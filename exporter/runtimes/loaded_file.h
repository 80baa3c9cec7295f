/*
 * An ELF file as a loader has put it in a process's memory. That memory is hostile, so everything
 * has a limit.
 */
#pragma once

#include <elf.h>

#include "exporter/runtimes/memory.h"

struct address_range {
	uint64_t start, end;
};

struct loaded_file {
	const struct memory *memory;
	uint64_t bias;
	struct address_range code;   /* from its first executable segment to its last */
	struct address_range zeroed; /* its variables that start as 0 */
	uint64_t hashes, symbols, names;
	struct address_range relocations[2]; /* of its variables, and of its calls */
	Elf64_Phdr tls;
};

/* `base` is where its first mapping begins. One that cannot be read exports nothing. */
struct loaded_file loaded_file_at(const struct memory *memory, uint64_t base);

/* The address of a symbol that it exports, or 0. */
uint64_t loaded_file_symbol(const struct loaded_file *file, const char *name);
/* Its entry and its index among the file's symbols. Returns 0 if there is none. */
uint64_t loaded_file_find(const struct loaded_file *file, const char *name, Elf64_Sym *ret);
