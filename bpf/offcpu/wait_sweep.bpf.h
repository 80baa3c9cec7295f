/*
 * Off-CPU waits that are still in progress. Two iterators find them among all threads, and stop
 * none.
 */
#pragma once

#include "bpf/capture/thread_state.bpf.h"
#include "bpf/offcpu/wait_ending.bpf.h"

#define QUOTA_DEPTH 16

/* Set by the daemon before each sweep. */
__u64 sweep_min_age_ns;
/*
 * A sweep takes the stacks of this many idle threads. The rest are skipped until they wake, or have
 * waited for `sweep_always_ns`.
 */
__s64 sweep_budget;
__u64 sweep_always_ns;

static __always_inline bool task_has_quota(struct task_struct *task)
{
	if (!THROTTLES)
		return false;

	struct task_group *group = task->sched_task_group;

	for (int depth = 0; group && depth < QUOTA_DEPTH; depth++, group = group->parent)
		if (group->cfs_bandwidth.quota != NO_QUOTA)
			return true;
	return false;
}

/*
 * Returns the state of a targeted thread. If that was already waiting when the daemon started, or
 * when it was moved into a target, its wait is timed from now.
 */
static __always_inline struct task_wait *wait_adopt(struct task_struct *task, enum context context)
{
	if (task->flags & PF_EXITING)
		return NULL;

	struct task_wait *wait = wait_create(task);

	/* The scheduler's probes own the state of a wait that they are timing. */
	if (!wait || wait->start_ns)
		return wait;

	if (!wait_follow(wait, task, context))
		return NULL;
	if (task_on_cpu(task))
		return wait;

	__u64 now_ns = bpf_ktime_get_ns();

	wait_begin(wait, task, task->__state == TASK_RUNNING, now_ns);
	__sync_val_compare_and_swap(&wait->start_ns, 0, now_ns);
	return wait;
}

/* Returns when the thread's wait began, or 0 if it is running. */
static __always_inline __u64 wait_so_far(const struct task_wait *wait, struct task_struct *task,
					 struct wait_parts *ret)
{
	__u64 start_ns = *(volatile __u64 *)&wait->start_ns;

	if (!start_ns || task_on_cpu(task))
		return 0;
	wait_split(wait, task, start_ns, bpf_ktime_get_ns(), ret);

	/* The throttle clock of an idle CPU stands still until the CPU wakes. */
	if (task_is_throttled(task)) {
		ret->ns[PART_THROTTLED] += ret->ns[PART_RUNQUEUE];
		ret->ns[PART_RUNQUEUE] = 0;
	}
	return start_ns;
}

/* A runnable thread needs no help: it soon runs, and its next wait begins in its new cgroup. */
static __always_inline bool sleeper_has_moved(const struct task_wait *wait,
					      struct task_struct *task)
{
	return !wait->runnable_ns && wait->cgroup_id &&
	       wait->cgroup_id != task_cgroup(task)->kn->id;
}

/*
 * Ends the wait of such a thread in its old cgroup, with the length that has been booked for it,
 * and begins another in the new one. Otherwise a long sleep would never arrive there.
 */
static __always_inline void wait_hand_over(struct task_wait *wait, struct task_struct *task,
					   __u64 start_ns, __u64 length_ns, enum context context)
{
	struct cgroup_waits *series = series_find(wait->series);
	__u64 reason = wait->reason, total_ns;

	if (__sync_val_compare_and_swap(&wait->start_ns, start_ns, 0) != start_ns)
		return;
	barrier_var(reason);
	if (series && reason < REASON_COUNT)
		count_wait(&series->reasons[reason], length_ns, &total_ns);
	if (wait_follow(wait, task, context) && task->__state != TASK_RUNNING)
		__sync_val_compare_and_swap(&wait->start_ns, 0, start_ns + length_ns);
}

/* For a scrape. It also gives its series to each cgroup whose threads have all been asleep. */
SEC("iter/task")
int list_waiting(struct bpf_iter__task *ctx)
{
	struct task_struct *task = ctx->task;
	struct task_wait *wait = task ? wait_adopt(task, CONTEXT_SCRAPE) : NULL;
	struct wait_parts parts = {};

	if (!wait)
		return 0;

	struct open_wait open = { .series = wait->series };
	struct cgroup_waits *series = bpf_map_lookup_elem(&waits, &open.series);

	if (series && open.series != OVERFLOW_SERIES)
		series->has_quota = task_has_quota(task);

	__u64 start_ns = wait_so_far(wait, task, &parts);

	if (!start_ns)
		return 0;

	for (int part = 0; part < MAX_PARTS; part++) {
		open.reason = part_reason(wait, part);
		open.length_ns = parts.ns[part];
		if (open.length_ns)
			bpf_seq_write(ctx->meta->seq, &open, sizeof(open));
	}
	/*
	 * When stacks are taken the sweep does this, so that profiles and counters change cgroup
	 * together.
	 */
	if (!take_stacks && sleeper_has_moved(wait, task))
		wait_hand_over(wait, task, start_ns, parts.ns[PART_BLOCKED], CONTEXT_SCRAPE);
	return 0;
}

struct {
	struct swept_wait wait;
	struct thread_state thread;
} swept;

static __always_inline bool sweep_wants(const struct task_wait *wait, __u64 age_ns, bool first)
{
	if (!first)
		return true;
	if (age_ns < sweep_min_age_ns)
		return false;
	if (age_ns >= sweep_always_ns || !wait->blocked || STALL_REASONS >> wait->reason & 1)
		return true;
	return sweep_budget-- > 0;
}

/* For profiles. It reports the time that each thread has waited since it was last swept. */
SEC("iter/task")
int sweep_waiting(struct bpf_iter__task *ctx)
{
	struct task_struct *task = ctx->task;
	struct task_wait *wait = task ? wait_adopt(task, CONTEXT_RECORDER) : NULL;
	struct swept_wait *out = &swept.wait;
	struct wait_parts parts = {};
	long failed;

	if (!wait)
		return 0;

	out->switches = task->nvcsw + task->nivcsw;
	out->start_ns = wait_so_far(wait, task, &parts);
	out->first = wait->swept_start_ns != out->start_ns;

	bool moved = sleeper_has_moved(wait, task);

	if (!out->start_ns || !comm_is_target(task) ||
	    !(moved || sweep_wants(wait, bpf_ktime_get_ns() - out->start_ns, out->first)))
		return 0;

	wait_origin_fill(&out->origin, wait, task);
	out->tid = task->pid;
	for (int part = 0; part < MAX_PARTS; part++) {
		out->reasons[part] = part_reason(wait, part);
		out->unbooked_ns[part] =
			part_unbooked_ns(wait, out->start_ns, part, parts.ns[part]);
	}
	if (out->first) {
		thread_state_identify(&swept.thread, task);
		thread_state_fill(&swept.thread, task);
		thread_state_set_frames(&swept.thread,
					bpf_get_task_stack(task, swept.thread.kernel_frames,
							   sizeof(swept.thread.kernel_frames), 0));
	}

	/* If the wait has ended meanwhile, the scheduler's probe has booked it. */
	if (*(volatile __u64 *)&wait->start_ns != out->start_ns)
		return 0;

	/* When its buffer is full the kernel runs this again for the same thread. */
	failed = out->first ? bpf_seq_write(ctx->meta->seq, &swept, sizeof(swept)) :
			      bpf_seq_write(ctx->meta->seq, out, sizeof(*out));
	if (failed)
		return 0;

	for (int part = 0; part < MAX_PARTS; part++)
		wait->swept_ns[part] = parts.ns[part];
	wait->swept_start_ns = out->start_ns;
	if (moved)
		wait_hand_over(wait, task, out->start_ns, parts.ns[PART_BLOCKED], CONTEXT_RECORDER);
	return 0;
}
