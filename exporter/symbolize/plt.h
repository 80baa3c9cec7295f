/* Symbolizes the PLT stubs through which a file calls other libraries. They have no symbols. */
#pragma once

#include "exporter/symbolize/symbols.h"

/* The symbol that the x86-64 or arm64 stub at `address` jumps to, or NULL if there is no stub. */
const char *plt_target(const struct elf_file *file, const struct symbols *symbols,
		       uint64_t address);
