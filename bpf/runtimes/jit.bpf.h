/* Asks a process's runtime about its JIT code. A stack with no such code costs nothing. */
#pragma once

#include "bpf/runtimes/interpreter.bpf.h"
#include "bpf/shared/task_ids.bpf.h"

struct jit_scratch {
	struct jit_walk walk;
	union {
		RUNTIMES(RUNTIME_SKIP, RUNTIME_STATE, RUNTIME_SKIP)
	};
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct jit_scratch);
} jit_scratches SEC(".maps");

/* Finds the current process's layout, at a walk's first frame in JIT code. */
__noinline int jit_begin(struct jit_walk *walk)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u32 pid = task_pid(task);
	const struct jit_layout *layout = bpf_map_lookup_elem(&jit_layouts, &pid);

	if (!walk)
		return 0;
	walk->layout.runtime_id = 0;
	if (!layout || layout->start_stack != task->mm->start_stack)
		return 0;
	walk->seed = (struct stack_id){ { settings.seed[0], settings.seed[1] } };
	walk->pid = pid;
	walk->tid = task_tid(task);
	walk->n_steps = 0;
	return bpf_probe_read_kernel(&walk->layout, sizeof(walk->layout), layout);
}

#define JIT_CASE(name)          \
	case RUNTIME_ID_##name: \
		return name##_unwind(&scratch->name, &scratch->walk, walk);

/* Returns an `enum unwind_jit`. */
static __always_inline int jit_unwind(struct unwind_walk *walk, bool is_first)
{
	struct jit_scratch *scratch = map_element(&jit_scratches, 0);

	if (!scratch)
		return UNWIND_JIT_UNKNOWN;
	if (is_first)
		jit_begin(&scratch->walk);
	switch (scratch->walk.layout.runtime_id) {
		RUNTIMES(RUNTIME_SKIP, JIT_CASE, RUNTIME_SKIP)
	default:
		return UNWIND_JIT_UNKNOWN;
	}
}
