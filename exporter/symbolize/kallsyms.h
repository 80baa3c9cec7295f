/* A compressed snapshot of the functions in /proc/kallsyms. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct kallsym {
	uint64_t start, end;
	const char *name;
};

struct kallsyms;

/* A file that cannot be read gives no symbols. */
struct kallsyms *kallsyms_read(const char *path);
void kallsyms_free(struct kallsyms *symbols);

/* False if there are no symbols, or the kernel showed every address as zero. */
bool kallsyms_has_addresses(const struct kallsyms *symbols);

/* Whether the address lies between _stext and _etext, where the code never changes. */
bool kallsyms_in_vmlinux(const struct kallsyms *symbols, uint64_t address);

/*
 * The name that these return lasts until the next call. A symbol is taken to end where the next
 * begins, so outside vmlinux the caller must check that the address lies in the same module or BPF
 * program.
 */
bool kallsyms_find_address(struct kallsyms *symbols, uint64_t address, struct kallsym *ret);
/* Searches only vmlinux. The exact name wins over one with a compiler's suffix. */
bool kallsyms_find_name(struct kallsyms *symbols, const char *function, struct kallsym *ret);
