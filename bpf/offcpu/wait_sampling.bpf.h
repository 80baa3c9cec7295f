/*
 * Which waits get their stack taken. Totals do not depend on this (see wait_accounts.bpf.h), so the
 * budget is spent on finding stalls, and on learning which stacks a site has.
 *
 * Each site has a threshold. A wait at least that long is taken, and a shorter one with a chance in
 * proportion to its length. The threshold doubles and halves to keep the site within its budget, so
 * a rare site always gets its stack, whatever its neighbours do. A crowd can drive a threshold
 * above any one stall, so the longest wait of a window is always taken. A site that is known to be
 * idle, and to have one stack for each thread, gets only an occasional check.
 */
#pragma once

#include "bpf/offcpu/wait_timing.bpf.h"

#define SITE_SAMPLERS 4096
#define THRESHOLD_MIN_SHIFT 20 /* about 1 ms */
#define THRESHOLD_MAX_LEVEL 24
/* Waits that cannot be stalls start at 34 ms of their time for a stack, much as CPU time does. */
#define SMALL_WAIT_SHIFT 5

/* Budgets are for periods of about 4 s. */
#define PERIOD_SHIFT 32
#define CPU_BUDGET 2000	       /* whatever the sites' own budgets add up to */
#define SMALL_BUDGET_DIVISOR 8 /* for waits that cannot be stalls */
#define QUIET_PERIODS 4	       /* between two checks of an idle site */
#define LONG_SLEEP_FACTOR 4

/* A thread's first stack at a site comes out of these. Without one it borrows a sibling's. */
#define CPU_FIRST_STACKS 256
#define SITE_FIRST_STACKS 32
#define UNIFORM_SITE_FIRST_STACKS 1

/* The stacks that each site may take in a period. The daemon adjusts it. */
__u32 stack_budget;

/* CPUs share a sampler without a lock. A lost update only moves its threshold a little. */
struct site_sampler {
	__u32 key; /* a site has one sampler for waits that may be stalls, and one for the rest */
	__u32 period;
	__u32 checked_period;
	__u32 window;
	__u64 longest_ns; /* in `window`; or see sampler_sees_long_sleep() */
	__u16 taken;	  /* in `period` */
	__u8 first_stacks;
	__u8 level; /* how many times the threshold has been doubled */
};

static struct site_sampler site_samplers[SITE_SAMPLERS];

struct cpu_budget {
	__u32 period, taken, first_stacks;
};

/* One part of a wait that has ended. */
struct observation {
	__u64 now_ns;
	__u64 time_ns;	 /* what it adds to its account */
	__u64 length_ns; /* as a stall */
	__u64 weight_ns; /* out: the threshold that a draw has passed */
	__u32 site;
	__u8 verdict;
	bool is_sleep;
	bool timed_out;
	bool is_cut_short; /* by a timeout or a signal */
	bool lacks_stack;  /* the thread has none at this site */
};

enum pick {
	PICK_NONE,
	PICK_SAMPLE, /* its stack stands for the site's other waits too */
	PICK_STALL,  /* it was taken for its length alone */
};

static __always_inline void sampler_begin_period(struct site_sampler *sampler, __u32 period,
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
	sampler->first_stacks = 0;
}

static __always_inline bool sampler_sets_record(struct site_sampler *sampler, __u64 length_ns)
{
	struct control *shared = map_element(&control, 0);

	/* The margin stops a convoy, whose every wait is a little longer, from setting thousands.
	 */
	if (!shared || (sampler->window == shared->window &&
			length_ns < sampler->longest_ns + sampler->longest_ns / 16))
		return false;
	sampler->window = shared->window;
	sampler->longest_ns = length_ns;
	return true;
}

/* Whether a sleep is far longer than is usual at its idle site, whose mean is in `longest_ns`. */
static __always_inline bool sampler_sees_long_sleep(struct site_sampler *sampler, __u64 length_ns)
{
	__u64 mean_ns = sampler->longest_ns ?: length_ns;

	sampler->longest_ns = mean_ns - mean_ns / 8 + length_ns / 8;
	return length_ns > LONG_SLEEP_FACTOR * mean_ns && length_ns >= STALL_MIN_NS;
}

static __always_inline bool may_be_work(const struct observation *seen)
{
	return !(seen->verdict & SITE_HOME) || seen->verdict & SITE_MIXED ||
	       (seen->verdict & SITE_SHARED && !seen->timed_out);
}

static __always_inline bool sampler_gives_first(struct site_sampler *sampler,
						struct cpu_budget *cpu, __u8 verdict)
{
	if (cpu->first_stacks >= CPU_FIRST_STACKS ||
	    sampler->first_stacks >=
		    (verdict & SITE_UNIFORM ? UNIFORM_SITE_FIRST_STACKS : SITE_FIRST_STACKS))
		return false;
	cpu->first_stacks++;
	sampler->first_stacks++;
	return true;
}

static __always_inline bool sampler_draws(struct site_sampler *sampler, struct cpu_budget *cpu,
					  __u64 time_ns, __u32 budget)
{
	__u32 shift = THRESHOLD_MIN_SHIFT + (sampler->level & 31);

	/* The random number lies evenly below the threshold. */
	if (time_ns <= (__u64)bpf_get_prandom_u32() << 31 >> (63 - shift))
		return false;
	if ((++sampler->taken > budget || cpu->taken > CPU_BUDGET) &&
	    sampler->level < THRESHOLD_MAX_LEVEL) {
		sampler->level++;
		sampler->taken = budget / 2;
	}
	return true;
}

/* Returns an `enum pick`. */
__noinline int sampler_pick(struct observation *seen, struct cpu_budget *cpu)
{
	if (!seen || !cpu)
		return PICK_NONE;

	bool is_work = may_be_work(seen);
	bool may_be_stall = is_work && seen->length_ns >= STALL_MIN_NS;
	__u32 key = seen->site ^ may_be_stall << 1;
	struct site_sampler *sampler = &site_samplers[key % SITE_SAMPLERS];
	__u32 period = seen->now_ns >> PERIOD_SHIFT;
	__u32 budget = may_be_stall ? stack_budget : stack_budget / SMALL_BUDGET_DIVISOR + 1;

	if (sampler->key != key)
		*sampler = (struct site_sampler){ .key = key,
						  .period = period,
						  .checked_period = period };
	if (sampler->period != period)
		sampler_begin_period(sampler, period, budget);
	if (cpu->period != period)
		*cpu = (struct cpu_budget){ .period = period };

	if (seen->lacks_stack && sampler_gives_first(sampler, cpu, seen->verdict))
		return PICK_SAMPLE;
	/* A thread can sleep while it holds a lock, and an interpreter's sleeps all look alike. */
	if (!is_work && seen->is_sleep && sampler_sees_long_sleep(sampler, seen->length_ns) &&
	    cpu->taken <= CPU_BUDGET)
		return PICK_STALL;
	if (!is_work && seen->verdict & SITE_KNOWN && !(seen->verdict & SITE_VARIED)) {
		if (period - sampler->checked_period < QUIET_PERIODS)
			return PICK_NONE;
		sampler->checked_period = period;
		return PICK_SAMPLE;
	}

	bool is_record = may_be_stall && sampler_sets_record(sampler, seen->length_ns);
	__u64 threshold_ns = 1ULL << (THRESHOLD_MIN_SHIFT + (sampler->level & 31));
	__u64 time_ns = may_be_stall ? seen->length_ns : seen->time_ns >> SMALL_WAIT_SHIFT;

	if (sampler_draws(sampler, cpu, time_ns, budget)) {
		seen->weight_ns = may_be_stall ? threshold_ns : 0;
		return PICK_SAMPLE;
	}
	return is_record && cpu->taken <= 2 * CPU_BUDGET ? PICK_STALL : PICK_NONE;
}
