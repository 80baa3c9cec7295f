/*
 * A task's ids as the daemon's procfs shows them. These differ from the kernel's own only where a
 * whole node runs in a container, and elsewhere the verifier drops the translation.
 */
#pragma once

#include "bpf/shared/maps.bpf.h"

#define MAX_PID_LEVELS 8

static __always_inline struct pid *pid_at_level(struct pid *pid, __u64 level)
{
	return (void *)pid + level * bpf_core_type_size(struct upid);
}

/* `host_id` is that of the task at that address. The idle task's stays 0. */
__noinline __u32 task_id_translate(__u64 address, __u32 host_id)
{
	struct pid *pid = BPF_CORE_READ((struct task_struct *)address, thread_pid);
	__u32 deepest = BPF_CORE_READ(pid, level);

	for (__u32 level = 1; level <= deepest && level < MAX_PID_LEVELS; level++) {
		struct pid *there = pid_at_level(pid, level);

		if (BPF_CORE_READ(there, numbers[0].ns, ns.inum) == settings.pid_namespace)
			return BPF_CORE_READ(there, numbers[0].nr);
	}
	return host_id ? host_id + OUTSIDE_IDS : 0;
}

/* These two are for a task that is only known by its address. */
static __always_inline __u32 probed_tid(struct task_struct *task)
{
	__u32 id = BPF_CORE_READ(task, pid);

	return settings.pid_namespace ? task_id_translate(address_of(task), id) : id;
}

static __always_inline __u32 probed_pid(struct task_struct *task)
{
	if (settings.pid_namespace)
		return probed_tid(BPF_CORE_READ(task, group_leader));
	return BPF_CORE_READ(task, tgid);
}

static __always_inline __u32 task_tid(struct task_struct *task)
{
	return settings.pid_namespace ? probed_tid(task) : task->pid;
}

static __always_inline __u32 task_pid(struct task_struct *task)
{
	return settings.pid_namespace ? probed_pid(task) : task->tgid;
}
