/*
 * The clock of each thread's wait, and its split into the time blocked, throttled and queued.
 *
 * The wakeup is stamped by a probe of our own. The kernel's `sched_info` would save that probe, but
 * from 6.12 a sleeper can stay on the run queue, and it then counts sleep as queue time. The probe
 * is at sched_waking, which runs in the waker. That is before the kernel has chosen a CPU, and can
 * be before the thread has left its own.
 */
#pragma once

#include "bpf/offcpu/wait_series.bpf.h"
#include "bpf/offcpu/wait_state.bpf.h"
#include "bpf/shared/targets.bpf.h"

#define QUOTA_DEPTH 16

/* A wakeup this long before a thread has left its CPU can be what ends that wait. */
#define EARLY_WAKE_NS 200000

const volatile __u32 type_id;

enum part {
	PART_BLOCKED,
	PART_THROTTLED,
	PART_RUNQUEUE,
};

struct wait_parts {
	__u64 ns[MAX_PARTS];
};

/* Makes `targeted` and `series` true for the cgroup that the task is in now. */
static __always_inline void wait_follow_cgroup(struct task_wait *wait, struct task_struct *task,
					       enum context context)
{
	struct cgroup *cgroup = task_cgroup(task);
	__u64 id = cgroup->kn->id;

	/*
	 * A cgroup can be removed while a task exits, and a series made then would stay for ever.
	 */
	if (wait->cgroup_id == id || task->flags & PF_EXITING)
		return;

	int verdict = cgroup_verdict(cgroup, context);

	wait->cgroup_id = verdict & VERDICT_KEPT ? id : 0;
	wait->targeted = verdict & VERDICT_TARGET;
	wait->series = OVERFLOW_SERIES;
	wait->cgroup_key = 0;
}

/* Returns whether the task is a target. If so, its cgroup gets a series, if there is room. */
static __always_inline bool wait_follow(struct task_wait *wait, struct task_struct *task,
					enum context context)
{
	wait_follow_cgroup(wait, task, context);
	if (!wait->targeted || !comm_is_target(task))
		return false;
	if (wait->series == OVERFLOW_SERIES && wait->cgroup_id && !(task->flags & PF_EXITING) &&
	    series_add(wait->cgroup_id))
		wait->series = wait->cgroup_id;
	return true;
}

/* In profiles as in the counters, a wait is in the cgroup where it began. */
static __always_inline void wait_origin_fill(struct origin *origin, const struct task_wait *wait,
					     struct task_struct *task)
{
	origin_fill(origin, task, type_id);
	if (wait->cgroup_id)
		origin->cgroup_id = wait->cgroup_id;
}

/*
 * How long a run queue has been throttled in all, by its own quota or an ancestor's. Before 6.6 the
 * kernel keeps this only on the clock that it scales by the CPU's speed.
 */
__noinline __u64 throttle_clock(__u64 address)
{
	struct cfs_rq *queue = (void *)address;

	if (bpf_core_field_exists(queue->throttled_clock_self)) {
		__u64 since = BPF_CORE_READ(queue, throttled_clock_self);

		return BPF_CORE_READ(queue, throttled_clock_self_time) +
		       (since ? BPF_CORE_READ(queue, rq, clock) - since : 0);
	}
	if (!bpf_core_field_exists(queue->throttled_clock_pelt_time))
		return 0;

	__u64 total = BPF_CORE_READ(queue, throttled_clock_pelt_time);

	if (!BPF_CORE_READ(queue, throttle_count))
		return total;

	struct rq *rq = BPF_CORE_READ(queue, rq);

	return total + BPF_CORE_READ(rq, clock_pelt) - BPF_CORE_READ(rq, lost_idle_time) -
	       BPF_CORE_READ(queue, throttled_clock_pelt);
}

/* From 6.18 a thread throttles itself on its way to user space. Before, its whole queue stops. */
#define THROTTLES_BY_TASK bpf_core_field_exists(((struct task_struct *)0)->throttled)
#define THROTTLES bpf_core_field_exists(((struct cfs_rq *)0)->throttle_count)

static __always_inline bool task_is_throttled(struct task_struct *task)
{
	if (THROTTLES_BY_TASK)
		return task->throttled;
	return THROTTLES && task->se.cfs_rq->throttle_count;
}

/* Spares most threads the reading of the throttle clock. */
static __always_inline bool queue_was_ever_throttled(struct task_struct *task)
{
	return THROTTLES && task->se.cfs_rq->throttled_clock_pelt;
}

static __always_inline void wait_join_queue(struct task_wait *wait, struct task_struct *task)
{
	wait->queue = (__u64)task->se.cfs_rq;
	/* Once it is read back, the verifier treats it as a number and not a pointer. */
	barrier();
	wait->may_be_throttled =
		THROTTLES_BY_TASK ? task->throttled : queue_was_ever_throttled(task);
	if (wait->may_be_throttled)
		wait->throttle_ns = throttle_clock(wait->queue);
}

static __always_inline void wait_set_runnable(struct task_wait *wait, struct task_struct *task,
					      __u64 now_ns)
{
	wait->runnable_ns = now_ns;
	wait_join_queue(wait, task);
}

/* The thread, which is runnable or being woken, is about to go to another CPU. */
static __always_inline void wait_migrate(struct task_wait *wait, struct task_struct *task,
					 __u32 cpu)
{
	if (task->__state != TASK_WAKING) {
		if (!wait->queue)
			wait->queue = (__u64)task->se.cfs_rq;
		return;
	}
	wait->queue = 0;
	if (THROTTLES_BY_TASK || !THROTTLES) {
		wait->may_be_throttled = false;
		return;
	}
	bpf_probe_read_kernel(&wait->queue, sizeof(wait->queue),
			      BPF_CORE_READ(task, sched_task_group, cfs_rq) + cpu);
	wait->throttle_ns = throttle_clock(wait->queue);
	wait->may_be_throttled = wait->throttle_ns;
}

/* How many cgroups above its own the thread's nearest quota is, or -1 if it has none. */
__noinline int quota_levels(__u64 task_address, int own_level)
{
	if (!THROTTLES)
		return -1;

	struct task_group *group =
		BPF_CORE_READ((struct task_struct *)task_address, sched_task_group);

	for (int depth = 0; group && depth < QUOTA_DEPTH; depth++) {
		if (BPF_CORE_READ(group, cfs_bandwidth.quota) != NO_QUOTA)
			return (own_level - BPF_CORE_READ(group, css.cgroup, level)) & 0xff;
		group = BPF_CORE_READ(group, parent);
	}
	return -1;
}

static __always_inline int task_quota_levels(struct task_struct *task)
{
	return quota_levels(address_of(task), task_cgroup(task)->level);
}

static __always_inline __u64 saturating_sub(__u64 a, __u64 b)
{
	return a > b ? a - b : 0;
}

/* For a runnable thread whose wakeup came before its wait began, or whose probe was skipped. */
__noinline __u64 unstamped_wakeup_ns(const struct task_wait *wait, __u64 start_ns, __u64 now_ns)
{
	if (!wait || (__s64)(start_ns - wait->early_wake_ns) >= EARLY_WAKE_NS)
		return now_ns;

	struct task_struct *task = (void *)wait->task;
	__u64 queued_at = bpf_core_field_exists(task->sched_info) ?
				  BPF_CORE_READ(task, sched_info.last_queued) :
				  0;
	__u64 queued_ns =
		queued_at ? saturating_sub(BPF_CORE_READ(task, se.cfs_rq, rq, clock), queued_at) :
			    0;

	/* That wakeup may have been for a sleep that it prevented, and not for this one. */
	return now_ns - start_ns > queued_ns + EARLY_WAKE_NS ? now_ns - queued_ns : start_ns;
}

enum {
	MAY_BE_THROTTLED = 1,
	IS_RUNNABLE = 2,
};

/*
 * The slow path: the thread may have been throttled or not woken, or its CPUs' clocks may differ.
 */
__noinline int wait_split_with_care(const struct task_wait *wait, int facts, __u64 start_ns,
				    __u64 now_ns, struct wait_parts *ret)
{
	if (!wait || !ret)
		return 0;

	bool may_be_throttled = facts & MAY_BE_THROTTLED, is_runnable = facts & IS_RUNNABLE;
	__u64 runnable_since_ns = wait->runnable_ns ?:
					  is_runnable ?
					  unstamped_wakeup_ns(wait, start_ns, now_ns) :
					  now_ns;
	__u64 runnable_ns = saturating_sub(now_ns, runnable_since_ns), throttled_ns = 0;

	if (may_be_throttled) {
		throttled_ns = saturating_sub(throttle_clock(wait->queue),
					      wait->may_be_throttled ? wait->throttle_ns : 0);
		if (throttled_ns > runnable_ns)
			throttled_ns = runnable_ns;
	}

	ret->ns[PART_BLOCKED] = saturating_sub(runnable_since_ns, start_ns);
	ret->ns[PART_THROTTLED] = throttled_ns;
	ret->ns[PART_RUNQUEUE] = runnable_ns - throttled_ns;
	return 0;
}

/* The lengths of the parts of the wait that began at `start_ns`, up to now. */
static __always_inline void wait_split(const struct task_wait *wait, struct task_struct *task,
				       __u64 start_ns, __u64 now_ns, struct wait_parts *ret)
{
	__s64 blocked_ns = wait->runnable_ns - start_ns, queued_ns = now_ns - wait->runnable_ns;
	bool may_be_throttled =
		wait->may_be_throttled || (!THROTTLES_BY_TASK && queue_was_ever_throttled(task));

	if (may_be_throttled || (blocked_ns | queued_ns) < 0)
		wait_split_with_care(wait,
				     may_be_throttled * MAY_BE_THROTTLED |
					     (task->__state == TASK_RUNNING) * IS_RUNNABLE,
				     start_ns, now_ns, ret);
	else
		*ret = (struct wait_parts){
			{ [PART_BLOCKED] = blocked_ns, [PART_RUNQUEUE] = queued_ns }
		};
}

static __always_inline __u8 part_reason(const struct task_wait *wait, enum part part)
{
	if (part == PART_BLOCKED)
		return wait->reason;
	return part == PART_THROTTLED ? REASON_THROTTLED : REASON_RUNQUEUE;
}

/* How much of a part no sweep has put in a profile yet. */
static __always_inline __u64 part_unbooked_ns(const struct task_wait *wait, __u64 start_ns,
					      enum part part, __u64 length_ns)
{
	if (wait->swept_start_ns != start_ns)
		return length_ns;
	return saturating_sub(length_ns, wait->swept_ns[part]);
}
