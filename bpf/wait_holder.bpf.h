/*
 * Who had the CPU while a thread was in the run queue.
 *
 * Following every thread that ran meanwhile would cost too much, so the wait goes to whichever had
 * more of it: the thread that is leaving the CPU, or the last one that ran for long. A kernel
 * worker that slips in for a few microseconds thus does not take the blame for a hog.
 */
#pragma once

#include "bpf/wait_timing.bpf.h"

#define LONG_STINT_NS 200000

struct stints {
	__u64 switch_ns; /* when the thread that is on the CPU got there */
	__u64 long_start_ns, long_end_ns;
	struct holder long_holder;
};

__noinline int holder_fill(struct holder *ret, __u64 address)
{
	struct task_struct *task = (void *)address;
	struct task_struct *leader = BPF_CORE_READ(task, group_leader);

	if (!ret)
		return 0;
	ret->pid = BPF_CORE_READ(task, tgid);
	ret->cgroup_id = ret->pid ? task_cgroup_id_probed(task) : 0;
	ret->kernel_thread = BPF_CORE_READ(task, flags) & PF_KTHREAD;
	comm_copy(ret->comm, leader->comm);
	return 0;
}

/* At each switch, once the wait that ends has been dealt with. */
static __always_inline void stints_advance(struct stints *stints, struct task_struct *prev,
					   __u64 now_ns)
{
	if (unlikely(now_ns - stints->switch_ns >= LONG_STINT_NS) && prev->pid) {
		stints->long_start_ns = stints->switch_ns;
		stints->long_end_ns = now_ns;
		holder_fill(&stints->long_holder, bpf_get_current_task());
	}
	stints->switch_ns = now_ns;
}

static __always_inline __u64 overlap_ns(__u64 since_ns, __u64 start_ns, __u64 end_ns)
{
	return saturating_sub(end_ns, start_ns > since_ns ? start_ns : since_ns);
}

/*
 * Only the names of a holder are slow to read, so the leaving thread's are left out unless wanted.
 */
static __always_inline void holder_find(const struct stints *stints, const struct task_wait *wait,
					struct task_struct *prev, struct task_struct *next,
					__u64 now_ns, bool with_names, struct holder *ret)
{
	struct cfs_rq *queue = (void *)wait->queue;
	__u64 since_ns = wait->runnable_ns;

	if (unlikely(queue != next->se.cfs_rq)) {
		/* It was pulled over from another CPU, which is most likely still held. */
		holder_fill(ret, (__u64)BPF_CORE_READ(queue, rq, curr));
	} else if (unlikely(stints->long_end_ns > since_ns) &&
		   overlap_ns(since_ns, stints->long_start_ns, stints->long_end_ns) >
			   overlap_ns(since_ns, stints->switch_ns, now_ns)) {
		*ret = stints->long_holder;
	} else if (unlikely(with_names)) {
		holder_fill(ret, bpf_get_current_task());
	} else {
		ret->cgroup_id = prev->pid ? task_cgroup(prev)->kn->id : 0;
		ret->kernel_thread = prev->flags & PF_KTHREAD;
	}
}

static __always_inline enum holder_kind holder_kind(const struct holder *holder, __u64 cgroup_id)
{
	if (holder->kernel_thread)
		return HOLDER_KERNEL;
	return holder->cgroup_id == cgroup_id ? HOLDER_SAME_CGROUP : HOLDER_OTHER_CGROUP;
}
