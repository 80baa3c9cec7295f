/*
 * Names for the code of the kernel, its modules and BPF programs, including those that are loaded
 * later. One thread owns each instance.
 */
#pragma once

#include "exporter/model/stack.h"

/* The name of all kernel code that has no symbol, or whose symbols are hidden. */
#define FRAME_UNNAMED_KERNEL "[kernel]"

/* As perf and pprof call it. */
#define KERNEL_MAPPING "[kernel.kallsyms]"

struct kernel_symbols;

/* If the symbols cannot be read, it logs why and names everything FRAME_UNNAMED_KERNEL. */
struct kernel_symbols *kernel_symbols_new(const char *procfs, const char *sysfs);
void kernel_symbols_free(struct kernel_symbols *kernel);
DEFINE_AUTO(struct kernel_symbols, kernel_symbols_free)

/*
 * Returns a new reference. Frames are cached here. Do not keep them by address, because another
 * module or program can take an address over.
 */
struct frame *kernel_symbols_frame(struct kernel_symbols *kernel, uint64_t address);

/* Whether the address is in neither a module nor a BPF program. */
bool kernel_symbols_in_vmlinux(struct kernel_symbols *kernel, uint64_t address);

/*
 * These find a function of the kernel proper, also under a suffix, as in finish_task_switch.isra.0.
 * Each takes some milliseconds. There is no range if addresses are hidden, but there is a symbol:
 * the exact name, which a kprobe needs and the caller frees. It is NULL if there is no such
 * function.
 */
bool kernel_symbols_find_range(struct kernel_symbols *kernel, const char *function,
			       uint64_t *ret_start, uint64_t *ret_end);
char *kernel_symbols_find_name(struct kernel_symbols *kernel, const char *function);
