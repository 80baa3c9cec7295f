/*
 * Which waits get their stack taken. That is decided when a wait ends and its length is known.
 *
 * Each cgroup and reason has a threshold. A wait at least that long is taken, and counts with its
 * own length. For shorter ones, the running total is cut into cells of one threshold, each with one
 * random point. The wait that covers a point is taken and counts as one threshold. So its chance is
 * in proportion to its length, totals are nearly exact, and no periodic workload can stay in step.
 * The threshold doubles and halves to keep within a budget, so that one cgroup's idle pollers take
 * nothing from another's locks, or from its own.
 *
 * A crowd of waiters can drive a threshold above any one stall. So two more kinds of wait are
 * always taken, also with their own length: the longest so far in the window, and one that is far
 * longer than its thread's others.
 */
#pragma once

#include "bpf/offcpu/wait_timing.bpf.h"

#define THRESHOLD_MIN_SHIFT 20 /* about 1 ms */
#define THRESHOLD_MAX_LEVEL 24
#define PERIOD_SHIFT 32	      /* budgets are for about 4 s */
#define CPU_BUDGET 4000	      /* whatever the series' own budgets add up to */
#define IDLE_BUDGET_DIVISOR 4 /* waiting by choice gets less */

#define NOTABLE_NS 10000000
#define UNUSUAL_FACTOR 8
#define USUAL_AFTER_WAITS 16

/* The stacks that each cgroup and reason may take in a period. The daemon adjusts it. */
__u32 stack_budget;

/* One part of a wait that has ended. */
struct observation {
	__u64 series;
	__u64 now_ns;
	__u64 length_ns;
	__u64 unbooked_ns;
	__u64 total_before_ns; /* of its cgroup and reason */
	__u32 reason;
	bool unusual;
	bool cpu_over_budget;
};

static __always_inline bool is_stall_reason(__u32 reason)
{
	return STALL_REASONS >> reason & 1;
}

static __noinline bool thread_ranks_wait(struct task_wait *wait, __u64 length_ns)
{
	__u64 usual_ns = wait->usual_idle_ns;

	if (length_ns > usual_ns)
		wait->usual_idle_ns = length_ns;
	return wait->n_idle_waits > USUAL_AFTER_WAITS && length_ns >= NOTABLE_NS &&
	       length_ns / UNUSUAL_FACTOR > usual_ns;
}

/*
 * Compares a wait with the longest of its thread's recent ones, and adds it to them. One that is
 * far from notable could never make another seem usual.
 */
static __always_inline bool thread_finds_unusual(struct task_wait *wait, __u64 length_ns)
{
	wait->n_idle_waits++;
	wait->usual_idle_ns -= wait->usual_idle_ns / 64;
	return length_ns >= NOTABLE_NS / UNUSUAL_FACTOR && thread_ranks_wait(wait, length_ns);
}

static __always_inline void sampler_begin_period(struct wait_sampler *sampler, __u32 period,
						 __u32 budget)
{
	__u32 halvings = 0;

	if (period - sampler->period > 1)
		halvings = 6;
	else if (sampler->taken * 8 < budget)
		halvings = 3;
	else if (sampler->taken * 2 < budget)
		halvings = 1;
	sampler->level = saturating_sub(sampler->level, halvings);
	sampler->period = period;
	sampler->taken = 0;
}

static __always_inline bool sampler_sets_record(struct wait_sampler *sampler, __u32 window,
						__u64 length_ns)
{
	/*
	 * The margin stops a convoy, whose every wait is a little longer, from setting thousands.
	 */
	if (sampler->window == window && length_ns < sampler->longest_ns + sampler->longest_ns / 16)
		return false;
	sampler->window = window;
	sampler->longest_ns = length_ns;
	return true;
}

static __always_inline __u64 cell_point_ns(__u64 series, __u64 cell, __u32 shift)
{
	struct stack_id hash = { { settings.seed[0] + series, settings.seed[1] } };

	stack_id_add(&hash, cell);
	stack_id_add(&hash, 0);
	return cell << shift | hash.half[0] >> (64 - shift);
}

/* For a wait that is shorter than a cell, and so lies in one or two. */
static __always_inline __u64 points_covered(const struct observation *seen, __u32 shift)
{
	__u64 start_ns = seen->total_before_ns;
	__u64 first = start_ns >> shift, last = (start_ns + seen->unbooked_ns) >> shift;
	__u64 points = cell_point_ns(seen->series, first, shift) - start_ns < seen->unbooked_ns;

	if (last != first)
		points += cell_point_ns(seen->series, last, shift) - start_ns < seen->unbooked_ns;
	return points;
}

/* Lets short waits skip the sampler until the next point. It stops in time to adjust the level. */
static __always_inline void sampler_rest(struct wait_sampler *sampler,
					 const struct observation *seen)
{
	__u64 total_ns = seen->total_before_ns + seen->length_ns;
	__u32 shift = THRESHOLD_MIN_SHIFT + sampler->level;
	__u64 point_ns = cell_point_ns(seen->series, total_ns >> shift, shift);
	__u64 limit_ns = (total_ns | ((1 << THRESHOLD_MIN_SHIFT) - 1)) + 1;

	sampler->quiet_until_ns = point_ns >= total_ns && point_ns < limit_ns ? point_ns : limit_ns;
}

/*
 * Returns what the wait's stack stands for, or 0 if none is to be taken.
 *
 * CPUs share a sampler without a lock. A lost update moves a threshold a little, and each weight
 * still follows from the threshold that was used.
 */
static __always_inline __u64 sampler_weigh(struct wait_sampler *sampler,
					   const struct observation *seen)
{
	struct control *shared = map_element(&control, 0);
	__u32 period = seen->now_ns >> PERIOD_SHIFT;
	bool stall = is_stall_reason(seen->reason);

	if (!shared)
		return 0;

	__u32 budget = stall ? stack_budget : stack_budget / IDLE_BUDGET_DIVISOR + 1;

	if (sampler->period != period)
		sampler_begin_period(sampler, period, budget);

	if (seen->length_ns >= NOTABLE_NS &&
	    (stall ? sampler_sets_record(sampler, shared->window, seen->length_ns) :
		     seen->unusual && !seen->cpu_over_budget))
		return seen->unbooked_ns;

	__u32 shift = THRESHOLD_MIN_SHIFT + sampler->level;
	__u64 weight_ns = seen->unbooked_ns >> shift ? seen->unbooked_ns :
						       points_covered(seen, shift) << shift;

	if (weight_ns && (++sampler->taken > budget || seen->cpu_over_budget) &&
	    sampler->level < THRESHOLD_MAX_LEVEL) {
		sampler->level++;
		sampler->taken = budget / 2;
	}
	sampler_rest(sampler, seen);
	return weight_ns;
}
