/* A thread's identity and its user registers, from which a walk of its stack starts. */
#pragma once

#include "bpf/shared/targets.bpf.h"

static __always_inline void registers_copy(struct thread_state *ret, struct pt_regs *regs)
{
#ifdef __TARGET_ARCH_arm64
	bpf_probe_read_kernel(ret->registers, 31 * sizeof(__u64), regs->regs);
	ret->registers[UNWIND_SP] = regs->sp;
	ret->pc = regs->pc;
#else
	__u64 *dwarf = ret->registers;

	dwarf[0] = regs->ax, dwarf[1] = regs->dx, dwarf[2] = regs->cx, dwarf[3] = regs->bx;
	dwarf[4] = regs->si, dwarf[5] = regs->di, dwarf[6] = regs->bp, dwarf[7] = regs->sp;
	dwarf[8] = regs->r8, dwarf[9] = regs->r9, dwarf[10] = regs->r10, dwarf[11] = regs->r11;
	dwarf[12] = regs->r12, dwarf[13] = regs->r13, dwarf[14] = regs->r14, dwarf[15] = regs->r15;
	ret->pc = regs->ip;
#endif
}

/*
 * Returns 0 for a process's only thread. arm64 saves the register only at a context switch, which
 * that thread may not have made yet.
 */
static __always_inline __u64 thread_pointer(struct task_struct *task)
{
	if (task->signal->nr_threads == 1)
		return 0;
#ifdef __TARGET_ARCH_arm64
	return task->thread.uw.tp_value;
#else
	return task->thread.fsbase;
#endif
}

static __always_inline bool shares_root(struct task_struct *task, struct task_struct *other)
{
	return BPF_CORE_READ(task, fs, root.mnt) == BPF_CORE_READ(other, fs, root.mnt) &&
	       BPF_CORE_READ(task, fs, root.dentry) == BPF_CORE_READ(other, fs, root.dentry);
}

#define MAX_ANCESTORS 8

/*
 * Returns the farthest ancestor with the same root directory. A short-lived program's parent often
 * exits too, but the first process of its container stays.
 */
static __always_inline __u32 elder_pid(struct task_struct *task)
{
	struct task_struct *ancestor = (void *)address_of(task);
	__u32 pid = 0;

	for (int i = 0; i < MAX_ANCESTORS && pid != 1; i++) {
		ancestor = BPF_CORE_READ(ancestor, real_parent);
		if (!shares_root(task, ancestor))
			break;
		pid = probed_pid(ancestor);
	}
	return pid;
}

/* Returns the process's pid in its own pid namespace. */
static __always_inline __u32 inner_pid(struct task_struct *task)
{
	struct pid *pid = BPF_CORE_READ(task, group_leader, thread_pid);
	__u64 level = BPF_CORE_READ(pid, level);

	pid = pid_at_level(pid, level);
	return BPF_CORE_READ(pid, numbers[0].nr);
}

static __always_inline void process_fill(struct process_ref *ret, struct task_struct *task)
{
	struct task_struct *parent = task->real_parent;
	bool alike = shares_root(task, parent) && BPF_CORE_READ(task, thread_pid, level) ==
							  BPF_CORE_READ(parent, thread_pid, level);

	ret->pid = task_pid(task);
	ret->start_ns = task->group_leader->start_boottime;
	ret->start_stack = task->mm->start_stack;
	ret->cgroup_id = task_cgroup(task)->kn->id;
	ret->inner_pid = inner_pid(task);
	ret->uid = BPF_CORE_READ(task, cred, fsuid.val);
	ret->parent_pid = alike ? task_pid(parent) : 0;
}

/* Fills in the fields that only a walk in the daemon needs. */
static __always_inline void thread_state_identify(struct thread_state *ret,
						  struct task_struct *task)
{
	ret->task.address = address_of(task);
	ret->task.tid = task_tid(task);
	ret->task.exec_id = task->self_exec_id;
	process_fill(&ret->process, task);
	ret->parent_pid = shares_root(task, task->real_parent) ? task_pid(task->real_parent) : 0;
	ret->elder_pid = elder_pid(task);
}

static __always_inline void thread_state_fill(struct thread_state *ret, struct task_struct *task)
{
	ret->thread_pointer = thread_pointer(task);
#ifdef __TARGET_ARCH_arm64
	ret->tls = ret->thread_pointer;
#else
	ret->tls = task->thread.fsbase;
#endif

	/* During exec the old stack has gone, and the new program has no code until the end. */
	if (task->flags & PF_KTHREAD || !task->mm || !task->mm->start_code)
		ret->pc = PC_NO_STACK;
	else if (regs_are_32_bit(task_regs(task)))
		ret->pc = PC_UNREADABLE;
	else
		registers_copy(ret, task_regs(task));
}

/* `bytes` is what one of the helpers for kernel stacks returned. */
static __always_inline void thread_state_set_frames(struct thread_state *thread, long bytes)
{
	thread->n_kernel_frames = bytes > 0 ? (__u64)bytes / sizeof(__u64) : 0;
}
