/* Ends an off-CPU wait: counts each of its parts, and asks for a review if one is due. */
#pragma once

#include "bpf/offcpu/wait_holder.bpf.h"
#include "bpf/offcpu/wait_reason.bpf.h"
#include "bpf/offcpu/wait_sampling.bpf.h"

/* False before the first window, and where the kernel has no probe that can take stacks. */
bool take_stacks;

/* The wait that has just ended. */
struct ending {
	__u64 start_ns, end_ns;
	struct wait_parts parts;
};

struct cpu_state {
	int running;		    /* the thread that was last seen to get the CPU */
	bool review_due, stack_due; /* for that thread */
	bool stack_is_for_retry;
	struct ending ending;
	struct stints stints;
	struct holder holder; /* of that thread's wait in the run queue */
	struct cpu_budget budget;
	__u32 stack_place; /* where that thread was in user space when its stack became due */
	/* These are here because the BPF stack is small. */
	struct observation seen;
	struct spell spell;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct cpu_state);
} cpu_states SEC(".maps");

/* Whether other CPUs write the same counts. */
enum sharing {
	COUNTS_OWN,
	COUNTS_SHARED
};

static __always_inline void count_add_to(__u64 *count, __u64 value, enum sharing sharing)
{
	if (sharing == COUNTS_SHARED)
		__sync_fetch_and_add(count, value);
	else
		*count += value;
}

static __always_inline void count_wait(struct reason_waits *counted, __u64 length_ns,
				       enum sharing sharing)
{
	__u64 bucket = wait_bucket(length_ns);

	barrier_var(bucket);
	if (bucket < WAIT_BUCKETS)
		count_add_to(&counted->buckets[bucket], 1, sharing);
	count_add_to(&counted->total_ns, length_ns, sharing);
}

__noinline int count_throttled_part(struct cpu_state *cpu, struct cgroup_waits *series)
{
	if (cpu && series)
		count_wait(&series->reasons[REASON_THROTTLED], cpu->ending.parts.ns[PART_THROTTLED],
			   COUNTS_SHARED);
	return 0;
}

/* `holder` is an `enum holder_kind`. */
static __always_inline void count_parts(struct cpu_state *cpu, const struct task_wait *wait,
					__u64 holder, struct cgroup_waits *series,
					enum sharing sharing)
{
	const __u64 *lengths_ns = cpu->ending.parts.ns;
	__u64 reason = wait->reason;

	barrier_var(reason);
	if (wait->blocked && reason < REASON_COUNT)
		count_wait(&series->reasons[reason], lengths_ns[PART_BLOCKED], sharing);
	if (lengths_ns[PART_THROTTLED])
		count_throttled_part(cpu, series);
	count_wait(&series->reasons[REASON_RUNQUEUE], lengths_ns[PART_RUNQUEUE], sharing);
	barrier_var(holder);
	if (holder < HOLDER_KINDS)
		count_add_to(&series->held_ns[holder], lengths_ns[PART_RUNQUEUE], sharing);
}

__noinline int count_parts_shared(struct cpu_state *cpu, struct task_wait *wait, __u64 holder)
{
	if (!cpu || !wait)
		return 0;

	/* Missing if the thread was moved while it waited, and its old cgroup was then removed. */
	struct cgroup_waits *series = series_find(wait->series);

	if (!series)
		return 0;
	count_parts(cpu, wait, holder, series, COUNTS_SHARED);
	wait->near = series_claim(wait->series);
	return 0;
}

/* Who had the CPU during the part in the run queue. */
static __always_inline const struct holder *
queued_part_holder(struct cpu_state *cpu, const struct task_wait *wait, struct task_struct *task)
{
	__u64 since_ns = cpu->ending.start_ns + cpu->ending.parts.ns[PART_BLOCKED];

	if (cpu->ending.parts.ns[PART_RUNQUEUE] < CAUSE_MIN_NS && !wait_was_moved(wait, task) &&
	    cpu->stints.long_end_ns <= since_ns)
		return &cpu->stints.leaving;
	holder_find(&cpu->stints, wait_was_moved(wait, task) ? wait->queue : 0, since_ns,
		    cpu->ending.end_ns, &cpu->holder);
	return &cpu->holder;
}

/* Most waits only add to their thread's running totals: see wait_review.bpf.h. */
static __always_inline void add_unreviewed(struct cpu_state *cpu, struct task_wait *wait)
{
	const __u64 *lengths_ns = cpu->ending.parts.ns;
	__u64 blocked_ns = wait->unreviewed_ns[UNREVIEWED_BLOCKED] + lengths_ns[PART_BLOCKED];
	__u64 queued_ns = wait->unreviewed_ns[UNREVIEWED_QUEUED] + lengths_ns[PART_RUNQUEUE];

	if ((blocked_ns | queued_ns) >= REVIEW_NS || lengths_ns[PART_THROTTLED]) {
		cpu->review_due = take_stacks;
		return;
	}
	wait->unreviewed_ns[UNREVIEWED_BLOCKED] = blocked_ns;
	wait->unreviewed_ns[UNREVIEWED_QUEUED] = queued_ns;
}

/* The caller has set the `end_ns` of the CPU's ending. */
static __always_inline void wait_end(struct cpu_state *cpu, struct task_struct *task)
{
	struct task_wait *wait = wait_of(task);
	struct ending *ending = &cpu->ending;

	if (!wait || !wait->start_ns)
		return;

	ending->start_ns = wait->start_ns;
	wait->start_ns = 0;
	wait_split(wait, task, ending->start_ns, ending->end_ns, &ending->parts);
	if (wait->turn_start_ns == TURN_AT_HOME)
		wait->turn_start_ns = ending->end_ns;
	add_unreviewed(cpu, wait);

	/* The thread may find the kernel lock taken again, and no probe reports that. */
	if (wait->reason == REASON_LOCK && wait->blocked &&
	    ending->start_ns - wait->contended_ns < CONTENTION_NS)
		wait->contended_ns = ending->end_ns;

	__u64 holder = holder_kind(queued_part_holder(cpu, wait, task), wait->cgroup_id);
	struct cgroup_waits *series = series_find_near(wait->series, wait->near);

	if (series)
		count_parts(cpu, wait, holder, series, COUNTS_OWN);
	else
		count_parts_shared(cpu, wait, holder);
}
