/*
 * Symbolizes addresses in the kernel, its modules and BPF programs, including those that are loaded
 * later. One thread owns each instance.
 */
#pragma once

#include "exporter/model/stack.h"

/* The name of all kernel code that has no symbol, or whose symbols are hidden. */
#define FRAME_UNNAMED_KERNEL "[kernel]"

/* The name that perf and pprof give the kernel's mapping. */
#define KERNEL_MAPPING "[kernel.kallsyms]"

struct kernel_symbols;

/* If the symbols cannot be read, it logs why and names everything FRAME_UNNAMED_KERNEL. */
struct kernel_symbols *kernel_symbols_new(const char *procfs, const char *sysfs);
void kernel_symbols_free(struct kernel_symbols *kernel);
DEFINE_AUTO(struct kernel_symbols, kernel_symbols_free)

/*
 * Returns a new reference. Frames are cached here. Callers must not cache them by address, because
 * another module or program can reuse an address.
 */
struct frame *kernel_symbols_frame(struct kernel_symbols *kernel, uint64_t address);

/* Whether the address is in neither a module nor a BPF program. */
bool kernel_symbols_in_vmlinux(struct kernel_symbols *kernel, uint64_t address);

/*
 * These find a function in vmlinux, also under a suffix, as in finish_task_switch.isra.0. Each
 * takes some milliseconds. The range is not found if addresses are hidden, but the name is. It is
 * the exact symbol, which a kprobe needs, or NULL if there is none. The caller frees it.
 */
bool kernel_symbols_find_range(struct kernel_symbols *kernel, const char *function,
			       uint64_t *ret_start, uint64_t *ret_end);
char *kernel_symbols_find_name(struct kernel_symbols *kernel, const char *function);
