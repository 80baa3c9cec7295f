/*
 * A site is a place in a program where threads wait. Its fingerprint costs next to nothing: the
 * saved instruction pointer, and the depth of the stack below the thread pointer, so all threads of
 * a pool and all forks of a server share it. Two call paths of one depth share it too, and an
 * interpreter has many stacks at one site, so a fingerprint only decides whether to take a stack.
 */
#pragma once

#include "bpf/offcpu/wait_reason.bpf.h"

/* The daemon's verdicts on sites, from their stacks and from how their threads behave. */
__u32 site_verdicts[SITE_VERDICTS];

static __always_inline __u32 site_of(__u64 place, __u64 depth, __u64 cgroup_id, __u32 reason)
{
	struct stack_id hash = { { settings.seed[0], settings.seed[1] } };

	stack_id_add(&hash, place);
	stack_id_add(&hash, depth << 8 | reason);
	stack_id_add(&hash, cgroup_id);
	return (hash.half[0] >> 32 | SITE_NOT_ZERO) & ~SITE_AWAITS_REPLY;
}

/* A thread can be preempted or take a fault anywhere, so those have one site for each process. */
static __always_inline __u32 process_site(const struct task_wait *wait, struct task_struct *task,
					  __u32 reason)
{
	return site_of(task->tgid, task->self_exec_id, wait->cgroup_id, reason);
}

/* Returns its SITE_ flags, or 0 if it is unknown. */
__noinline int site_verdict(__u32 site)
{
	for (int way = 0; way < 2; way++) {
		__u32 entry = site_verdicts[site_verdict_index(site, way)];

		if (site_verdict_is_of(entry, site))
			return (__u8)entry;
	}
	return 0;
}

static __always_inline __u64 user_ip(struct pt_regs *regs)
{
#ifdef __TARGET_ARCH_arm64
	return regs->pc;
#else
	return regs->ip;
#endif
}

static __always_inline __u64 tls_base(struct task_struct *task)
{
#ifdef __TARGET_ARCH_arm64
	return task->thread.uw.tp_value;
#else
	return task->thread.fsbase;
#endif
}

/* The two futexes of a condition variable, or of a read-write lock, are one object. */
static __always_inline __u32 futex_object(struct task_struct *task)
{
	__u64 key = (FIRST_ARGUMENT(task_regs(task)) >> 3) + ((__u64)task->tgid << 40);

	return key * 0x9e3779b97f4a7c15 >> 32 | 1;
}

/* Tells cheaply that a thread waits where it did the last time. Never 0. */
static __always_inline __u32 place_of(struct pt_regs *regs, __u32 reason)
{
	return (user_ip(regs) + (regs->sp << 12) + reason) | 1U << 31;
}

/* Sets the `site` and the `verdict` of a blocked thread, whose `reason` is still the kernel's. */
static __always_inline void site_locate(struct task_wait *wait, struct task_struct *task)
{
	struct pt_regs *regs = task_regs(task);

	if (wait->reason == REASON_MEMORY || task->flags & PF_KTHREAD)
		wait->site = process_site(wait, task, wait->reason);
	else
		wait->site = site_of(user_ip(regs), tls_base(task) - regs->sp, wait->cgroup_id,
				     wait->reason);
	wait->place = place_of(regs, wait->reason);
	wait->verdict = site_verdict(wait->site);
	/* Until the daemon knows better, an event loop's wait is its home, but a client's is not.
	 */
	if (!wait->verdict && wait->reason == REASON_POLL &&
	    (site_verdict(wait->site | SITE_AWAITS_REPLY) & (SITE_KNOWN | SITE_HOME)) != SITE_KNOWN)
		wait->verdict = SITE_HOME;
}

static __always_inline void site_apply(struct task_wait *wait)
{
	if (wait->verdict & (SITE_LOCK | SITE_NOT_LOCK))
		wait->reason = wait->verdict & SITE_LOCK ? REASON_LOCK : REASON_PARK;
}
