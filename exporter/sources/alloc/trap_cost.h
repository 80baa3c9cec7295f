/*
 * A BPF program cannot time the trap that runs it, and that takes from 0.3 to 10 µs, by the CPU,
 * the hypervisor and the instruction. So the daemon times traps in two functions of its own.
 */
#pragma once

#include "exporter/sources/alloc/uprobes.h"

struct trap_cost {
	uint64_t emulated_ns, stepped_ns;
};

/* `program_fd` is a program that does next to nothing. Fails with -EOPNOTSUPP. */
int trap_cost_measure(struct uprobes *uprobes, int program_fd, struct trap_cost *ret,
		      struct error *err);
