/* The functions in symbol tables, by address. */
#pragma once

#include "exporter/base/elf_file.h"

struct symbols;

/* Merges .symtab and .dynsym of each file that is not NULL. The files must outlive the result. */
struct symbols *symbols_new(struct elf_file *const *files, size_t n_files);
void symbols_free(struct symbols *symbols);

/* The best-known name, still mangled, of the function that covers `address`; or NULL. */
const char *symbols_find(const struct symbols *symbols, uint64_t address);

/* The same for a function that starts at `start`, and whose symbol gives no size. */
const char *symbols_find_unsized(const struct symbols *symbols, uint64_t start);

/* An a(tt) with the offset and size of each of `names`, which end with NULL. */
GVariant *symbols_locate(const struct elf_file *file, const char *const *names);
