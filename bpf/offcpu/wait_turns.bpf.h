/*
 * What spans several waits of a thread. Both are noticed when the thread next blocks.
 *
 * A *turn* runs from the thread's home to its return there. One that took much CPU is reported, and
 * the daemon decides whether it is a stall.
 *
 * A *retry* is a wait at the same site, just after one that a timeout or a signal cut short. Python
 * waits for the GIL 5 ms at a time, and PostgreSQL wakes after a second to look for deadlocks. To
 * the program such a chain is one wait, and so it is one stall of its whole length.
 */
#pragma once

#include "bpf/offcpu/wait_accounts.bpf.h"
#include "bpf/offcpu/wait_sampling.bpf.h"

/* Between its waits, a chain may spend this share of its length so far, up to a limit. */
#define RETRY_GAP_DIVISOR 16
#define RETRY_MAX_GAP_NS 5000000

/* A short wait counts for the time that it is reviewed for, which covers the others before it. */
static __always_inline void turn_add_wait(struct task_wait *wait, const struct observation *seen,
					  __u64 length_ns, bool is_blocked)
{
	struct turn *turn = &wait->turn;
	__u64 time_ns = length_ns >= REVIEW_NS ? length_ns : seen->time_ns;

	/* The wait at home is no part of the turn that follows it. */
	if (wait->turn_start_ns == seen->now_ns)
		return;
	if (turn->start_ns != wait->turn_start_ns)
		*turn = (struct turn){ .start_ns = wait->turn_start_ns };
	*(is_blocked ? &turn->blocked_ns : &turn->runnable_ns) += time_ns;
}

__noinline int turn_report(struct task_wait *wait, __u64 now_ns)
{
	if (!wait)
		return 0;

	bool has_waited = wait->turn.start_ns == wait->turn_start_ns;
	__u64 blocked_ns = has_waited ? wait->turn.blocked_ns : 0;
	__u64 length_ns = saturating_sub(now_ns - wait->turn_start_ns, blocked_ns);

	if (wait->turn_start_ns <= TURN_UNKNOWN ||
	    length_ns < SLOW_TURN_CPU_NS + (has_waited ? wait->turn.runnable_ns : 0))
		return 0;

	/* Each turn is counted apart, since only its samples tell whether it is like another. */
	struct record_count record = {
		.key.stack = { { NO_STACK, now_ns } },
		.count.longest = { .length_ns = length_ns,
				   .start_ns = wait->turn_start_ns,
				   .end_ns = now_ns },
	};

	count_for_thread(wait, bpf_get_current_task_btf(), wait->site, REASON_SLOW_TURN, &record);
	return 0;
}

/* For the current thread, which has just blocked. */
static __always_inline void turn_end_if_home(struct task_wait *wait, __u64 now_ns)
{
	if (!(wait->verdict & SITE_HOME))
		return;
	if (now_ns - wait->turn_start_ns >= SLOW_TURN_CPU_NS)
		turn_report(wait, now_ns);
	wait->turn_start_ns = TURN_AT_HOME;
}

/* The histogram of locks counts a chain as one wait, so its parts are taken out again. */
__noinline int retry_recount(__u64 series_id, __u64 length_ns, __s64 change)
{
	struct cgroup_waits *series = series_find(series_id);
	__u64 bucket = wait_bucket(length_ns);

	barrier_var(bucket);
	if (series && bucket < WAIT_BUCKETS)
		__sync_fetch_and_add(&series->reasons[REASON_LOCK].buckets[bucket], change);
	return 0;
}

/* Returns the chain's length. */
static __always_inline __u64 retry_end(struct task_wait *wait)
{
	struct retry *retry = &wait->retry;

	retry->site = 0;
	if (retry->reason == REASON_LOCK)
		retry_recount(wait->series, retry->end_ns - retry->start_ns, 1);
	return retry->end_ns - retry->start_ns;
}

/* The thread went on without waiting again, so the stall gets a stack that was taken earlier. */
static __noinline void retry_report(struct task_wait *wait, struct task_struct *task)
{
	struct retry *retry = &wait->retry;
	__u32 site = retry->site;
	struct record_count record = {
		.key.stack = retry->stack,
		.count.notable = 1,
		.count.longest = { .length_ns = retry_end(wait), .end_ns = retry->end_ns },
	};

	if (retry->is_sampled && record.count.longest.length_ns >= STALL_MIN_NS)
		count_for_thread(wait, task, site, retry->reason, &record);
}

/* For a thread that has just blocked while it has a chain. */
static __always_inline void retry_follow(struct task_wait *wait, struct task_struct *task,
					 __u64 now_ns)
{
	struct retry *retry = &wait->retry;
	__u64 gap_ns = saturating_sub(now_ns, retry->resumed_ns);
	bool is_soon = gap_ns <= RETRY_MAX_GAP_NS &&
		       gap_ns <= (retry->end_ns - retry->start_ns) / RETRY_GAP_DIVISOR;

	if (is_soon && wait->site == (retry->site & ~SITE_AWAITS_REPLY))
		wait->unreviewed_ns[UNREVIEWED_BLOCKED] |= REVIEW_FORCED;
	else if (is_soon && wait->reason == REASON_LOCK)
		wait->place = 0; /* as on the mutex of a condition variable: look again next time */
	else
		retry_report(wait, task);
}
