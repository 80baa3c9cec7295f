/*
 * An ELF file as a loader has put it in a process's memory. That memory is hostile, so everything
 * has a limit.
 */
#pragma once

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
};

/* `base` is where its first mapping begins. One that cannot be read exports nothing. */
struct loaded_file loaded_file_at(const struct memory *memory, uint64_t base);

/* The address of a symbol that it exports, or 0. */
uint64_t loaded_file_symbol(const struct loaded_file *file, const char *name);
