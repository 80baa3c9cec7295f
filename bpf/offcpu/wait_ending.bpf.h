/* Ends an off-CPU wait: counts each of its parts, and asks for its stack if one is due. */
#pragma once

#include "bpf/capture/capture.bpf.h"
#include "bpf/offcpu/wait_holder.bpf.h"
#include "bpf/offcpu/wait_reason.bpf.h"
#include "bpf/offcpu/wait_sampling.bpf.h"

/* False before the first window, and where the kernel has no probe that can take stacks. */
bool take_stacks;

/* The wait that has just ended. */
struct ending {
	__u64 start_ns, end_ns;
	struct wait_parts parts;
	bool unusual; /* of its blocked part */
};

struct cpu_state {
	int running;	   /* the thread that was last seen to get the CPU */
	bool stack_wanted; /* of the thread that is being switched to */
	struct ending ending;
	struct stints stints;
	struct holder holder; /* for that stack */
	__u32 period, taken;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct cpu_state);
} cpu_states SEC(".maps");

/* Returns whether the sampler has a use for this wait. The running total includes it. */
static __always_inline bool count_wait(struct reason_waits *counted, __u64 length_ns,
				       __u64 *ret_total_ns)
{
	__u64 bucket = wait_bucket(length_ns);

	barrier_var(bucket);
	if (bucket < WAIT_BUCKETS)
		__sync_fetch_and_add(&counted->buckets[bucket], 1);

	/*
	 * Read this before adding, so that it comes from a wait that is earlier in the running
	 * total.
	 */
	__u64 quiet_ns = *(volatile __u64 *)&counted->sampler.quiet_until_ns;

	*ret_total_ns = __sync_fetch_and_add(&counted->total_ns, length_ns) + length_ns;
	return *ret_total_ns > quiet_ns;
}

static __always_inline void want_stack(struct cpu_state *cpu, struct parts *parts, __u64 part,
				       const struct observation *seen, __u64 weight_ns)
{
	struct count *count = &parts->counts[part];

	if (!cpu->stack_wanted) {
		__builtin_memset(parts, 0, sizeof(*parts));
		cpu->stack_wanted = true;
		cpu->taken++;
	}
	parts->reasons[part] = seen->reason;
	count->samples = 1;
	count->value = weight_ns;
	count->longest.length_ns = seen->length_ns;
	count->longest.end_ns =
		part == PART_BLOCKED ? cpu->ending.start_ns + seen->length_ns : cpu->ending.end_ns;
	count->longest.unusual = seen->unusual;
}

/* Returns whether it has made the part one of the sample that the next probe will take. */
__noinline int sample_part(struct cpu_state *cpu, struct cgroup_waits *series,
			   struct task_wait *wait, __u64 part, __u64 total_ns)
{
	struct capture *capture = map_element(&captures, 0);

	if (!take_stacks || !cpu || !series || !wait || !capture || part >= MAX_PARTS)
		return false;

	const struct ending *ending = &cpu->ending;
	__u64 reason = part_reason(wait, part), length_ns = ending->parts.ns[part];

	barrier_var(reason);
	if (reason >= REASON_COUNT)
		return false;
	if (cpu->period != ending->end_ns >> PERIOD_SHIFT) {
		cpu->period = ending->end_ns >> PERIOD_SHIFT;
		cpu->taken = 0;
	}

	struct observation seen = {
		.series = wait->series,
		.now_ns = ending->end_ns,
		.length_ns = length_ns,
		.unbooked_ns = part_unbooked_ns(wait, ending->start_ns, part, length_ns),
		.total_before_ns = total_ns - length_ns,
		.reason = reason,
		.unusual = part == PART_BLOCKED && ending->unusual,
		.cpu_over_budget = cpu->taken > CPU_BUDGET,
	};
	__u64 weight_ns = sampler_weigh(&series->reasons[reason].sampler, &seen);

	if (weight_ns)
		want_stack(cpu, &capture->copy.start.parts, part, &seen, weight_ns);
	return weight_ns != 0;
}

static __always_inline bool end_part(struct cpu_state *cpu, struct cgroup_waits *series,
				     struct task_wait *wait, enum part part)
{
	__u64 reason = part_reason(wait, part), total_ns;

	if (part == PART_BLOCKED)
		barrier_var(reason);
	return reason < REASON_COUNT &&
	       count_wait(&series->reasons[reason], cpu->ending.parts.ns[part], &total_ns) &&
	       sample_part(cpu, series, wait, part, total_ns);
}

static __always_inline void end_blocked_part(struct cpu_state *cpu, struct cgroup_waits *series,
					     struct task_wait *wait)
{
	struct ending *ending = &cpu->ending;

	ending->unusual = !is_stall_reason(wait->reason) &&
			  thread_finds_unusual(wait, ending->parts.ns[PART_BLOCKED]);
	/* The thread may find the kernel lock taken again, and no probe reports that. */
	if (wait->reason == REASON_LOCK && ending->start_ns - wait->contended_ns < CONTENTION_NS)
		wait->contended_ns = ending->end_ns;
	end_part(cpu, series, wait, PART_BLOCKED);
}

__noinline int end_throttled_part(struct cpu_state *cpu, struct cgroup_waits *series,
				  struct task_wait *wait)
{
	return cpu && series && wait && end_part(cpu, series, wait, PART_THROTTLED);
}

static __always_inline void end_queued_part(struct cpu_state *cpu, struct cgroup_waits *series,
					    struct task_wait *wait, struct task_struct *task)
{
	const struct holder *holder = &cpu->stints.leaving;

	if (end_part(cpu, series, wait, PART_RUNQUEUE) || wait_was_moved(wait, task) ||
	    cpu->stints.long_end_ns > wait->runnable_ns) {
		holder_find(&cpu->stints, wait, wait_was_moved(wait, task), cpu->ending.end_ns,
			    &cpu->holder);
		holder = &cpu->holder;
	}
	holder_count(series, holder, wait->cgroup_id, cpu->ending.parts.ns[PART_RUNQUEUE]);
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

	/* Missing if the thread was moved while it waited, and its old cgroup was then removed. */
	struct cgroup_waits *series = series_find(wait->series);

	if (!series)
		return;
	if (wait->blocked)
		end_blocked_part(cpu, series, wait);
	if (ending->parts.ns[PART_THROTTLED])
		end_throttled_part(cpu, series, wait);
	end_queued_part(cpu, series, wait, task);
}
