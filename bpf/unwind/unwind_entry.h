/* Checks whether a thread's saved user registers are complete. It also compiles for tests. */
#pragma once

#include <linux/types.h>
#include <stdbool.h>

/* x86-64's cpu_entry_area, which holds the stacks that an entry begins on. */
#define ENTRY_AREA_START 0xfffffe0000000000ULL
#define ENTRY_AREA_BYTES (1ULL << 39)

/*
 * An NMI can come while x86-64's entry code saves the registers, when some or all of those at
 * `regs` are still from the thread's last entry. That code runs on the user's stack, then on an
 * entry stack or among the registers that it is pushing. `sp` is the kernel's, as the NMI found it.
 */
static inline __attribute__((always_inline)) bool entry_is_unfinished(__u64 sp, __u64 regs,
								      __u64 regs_bytes)
{
	/* With FRED the stack's top is two words above the registers. */
	return (__s64)sp >= 0 || sp - ENTRY_AREA_START < ENTRY_AREA_BYTES ||
	       (sp > regs && sp <= regs + regs_bytes + 16);
}
