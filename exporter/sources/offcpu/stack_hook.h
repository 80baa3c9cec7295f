/* How a probe gets to run just after a switch: see bpf/offcpu/wait_stack.bpf.h. */
#pragma once

#include <bpf/libbpf.h>

enum stack_hook {
	HOOK_INTERRUPT,
	HOOK_TRACEPOINT,
	HOOK_KPROBE,
};

/* The cheapest that this kernel may offer. */
enum stack_hook stack_hook_choose(const char *sysfs);

/* Fills the loaded map that HOOK_INTERRUPT needs. Returns 0 or a negative errno. */
int stack_hook_make_doorbells(const struct bpf_map *doorbells);
