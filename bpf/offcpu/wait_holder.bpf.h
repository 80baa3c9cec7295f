/*
 * Who had the CPU while a thread was in the run queue.
 *
 * Following every thread that ran meanwhile would cost too much, so the wait goes to whichever had
 * more of it: the thread that is leaving the CPU, or the last one that ran for long. A kernel
 * worker that slips in for a few microseconds thus does not take the blame for a hog.
 */
#pragma once

#include "bpf/offcpu/wait_timing.bpf.h"

#define LONG_STINT_NS 200000

struct stints {
	__u64 switch_ns; /* when the thread that is on the CPU got there */
	__u64 long_start_ns, long_end_ns;
	struct holder long_holder;
	struct holder leaving; /* during a switch; without its names, which are slow to read */
};

__noinline int holder_fill(struct holder *ret, __u64 address)
{
	struct task_struct *task = (void *)address;
	struct task_struct *leader = BPF_CORE_READ(task, group_leader);

	if (!ret)
		return 0;
	ret->pid = probed_pid(task);
	ret->tid = probed_tid(task);
	ret->cpu = BPF_CORE_READ(task, thread_info.cpu);
	ret->cgroup_id = ret->pid ? task_cgroup_id_probed(task) : 0;
	ret->kernel_thread = BPF_CORE_READ(task, flags) & PF_KTHREAD;
	comm_copy(ret->comm, leader->comm);
	return 0;
}

/* Call it at each switch, after the incoming thread's wait has been counted. */
static __always_inline void stints_advance(struct stints *stints, __u64 now_ns)
{
	if (now_ns - stints->switch_ns >= LONG_STINT_NS && stints->leaving.cgroup_id) {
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

static __always_inline bool wait_was_moved(const struct task_wait *wait, struct task_struct *task)
{
	return (void *)wait->queue != task->se.cfs_rq && wait->queue;
}

/*
 * Fills in the holder, with its names. That is the outgoing thread, unless the waiter changed CPUs
 * or another thread ran for long. `left_queue` is the one that it has left, or 0.
 */
__noinline int holder_find(const struct stints *stints, __u64 left_queue, __u64 since_ns,
			   __u64 now_ns, struct holder *ret)
{
	if (!stints || !ret)
		return 0;

	struct cfs_rq *queue = (void *)left_queue;

	if (queue) /* from another CPU, which is most likely still held */
		holder_fill(ret, (__u64)BPF_CORE_READ(queue, rq, curr));
	else if (overlap_ns(since_ns, stints->long_start_ns, stints->long_end_ns) >
		 overlap_ns(since_ns, stints->switch_ns, now_ns))
		*ret = stints->long_holder;
	else if (stints->leaving.cgroup_id)
		holder_fill(ret, bpf_get_current_task());
	else
		*ret = (struct holder){};
	return 0;
}

/* `cgroup_id` is the waiter's. Returns HOLDER_KINDS if the CPU was idle. */
static __always_inline __u64 holder_kind(const struct holder *holder, __u64 cgroup_id)
{
	if (!holder->cgroup_id)
		return HOLDER_KINDS;
	if (holder->kernel_thread)
		return HOLDER_KERNEL;
	return holder->cgroup_id == cgroup_id ? HOLDER_SAME_CGROUP : HOLDER_OTHER_CGROUP;
}
