/*
 * The review of a wait that has ended: booking its time, and deciding whether to take its stack.
 * It reads none of the thread's own memory, so it can run during the switch.
 *
 * A wait of REVIEW_NS or more is always reviewed. Shorter ones only add to a running total, and the
 * one that carries that past a multiple of REVIEW_NS is reviewed for all of them. So a short wait's
 * chance is in proportion to its length, and a thread's total is right to within REVIEW_NS.
 */
#pragma once

#include "bpf/offcpu/wait_ending.bpf.h"
#include "bpf/offcpu/wait_evidence.bpf.h"
#include "bpf/offcpu/wait_turns.bpf.h"

/* Returns the time that this wait is reviewed for, which may be 0. */
__noinline __u64 review_time(struct task_wait *wait, const struct ending *ending, __u64 part)
{
	if (!wait || !ending || part >= MAX_PARTS)
		return 0;

	__u64 length_ns = ending->parts.ns[part];

	if (part == PART_THROTTLED || length_ns >= REVIEW_NS)
		return part_unbooked_ns(wait, ending->start_ns, part, length_ns);

	__u32 *total_ns = part == PART_BLOCKED ? &wait->unreviewed_ns[UNREVIEWED_BLOCKED] :
						 &wait->unreviewed_ns[UNREVIEWED_QUEUED];

	*total_ns += length_ns;
	if (*total_ns < REVIEW_NS)
		return 0;
	*total_ns -= REVIEW_NS;
	return REVIEW_NS;
}

/* Books the observation. With a pick, its time goes into the sample that is about to be taken. */
__noinline int review_book(struct account *account, const struct observation *seen, int pick,
			   struct count *count)
{
	if (!account || !seen || !count)
		return 0;
	if (pick == PICK_NONE) {
		__sync_fetch_and_add(&account->time_ns, seen->time_ns);
		return 0;
	}
	*count = (struct count){
		.samples = 1,
		.value = seen->time_ns + (pick == PICK_SAMPLE ? account_take(account) : 0),
		.notable = seen->length_ns >= STALL_MIN_NS,
		.longest.length_ns = seen->length_ns,
	};
	return 0;
}

/* Adds a blocked wait to the thread's chain of retries, and returns the length of its stall. */
__noinline __u64 review_retry(struct task_wait *wait, const struct ending *ending, __u32 site,
			      int is_cut_short)
{
	if (!wait || !ending)
		return 0;

	struct retry *retry = &wait->retry;
	__u64 length_ns = ending->parts.ns[PART_BLOCKED];

	if (retry->site ? (retry->site ^ site) & ~SITE_AWAITS_REPLY : !is_cut_short)
		return length_ns;
	if (!retry->site)
		*retry = (struct retry){ .start_ns = ending->start_ns,
					 .site = site,
					 .reason = wait->reason };
	retry->end_ns = ending->start_ns + length_ns;
	retry->resumed_ns = ending->end_ns;
	/* A chain whose site has only now become known as a lock is left for the daemon to move. */
	if (wait->reason == REASON_LOCK && retry->reason == REASON_LOCK)
		retry_recount(wait->series, length_ns, -1);
	return is_cut_short ? retry->end_ns - retry->start_ns : retry_end(wait);
}

static __always_inline void observe_blocked(struct observation *seen, const struct ending *ending,
					    struct task_wait *wait, struct task_struct *task)
{
	__u64 length_ns = ending->parts.ns[PART_BLOCKED];

	seen->site = wait->site;
	if ((wait->reason == REASON_IO || wait->reason == REASON_POLL) &&
	    wait_was_for_reply(wait, task, length_ns))
		seen->site |= SITE_AWAITS_REPLY;
	/* The daemon may have judged the site while the thread waited there. */
	seen->verdict = site_verdict(seen->site) ?: seen->site == wait->site ? wait->verdict : 0;
	if (seen->verdict & SITE_HOME)
		wait->turn_start_ns = ending->end_ns;
	turn_add_wait(wait, seen, length_ns, true);
	seen->timed_out = wait_timed_out(task, ending->start_ns, ending->end_ns);

	/* A sleep is meant to time out. A signal may interrupt a lock that passes for a home so
	 * far. */
	bool is_home = seen->verdict & SITE_HOME && (seen->verdict & SITE_KNOWN || seen->timed_out);
	bool is_cut_short = !is_home && (length_ns >= REVIEW_NS || wait->retry.site) &&
			    (seen->timed_out ? wait->reason != REASON_SLEEP :
					       wait_was_signalled(address_of(task)));

	seen->length_ns = review_retry(wait, ending, seen->site, is_cut_short);
}

/* Returns whether it wants a stack. */
static __noinline bool review_blocked(struct cpu_state *cpu, struct task_wait *wait,
				      struct task_struct *task, struct parts *parts)
{
	const struct ending *ending = &cpu->ending;
	struct observation *seen = &cpu->seen;
	__u64 length_ns = ending->parts.ns[PART_BLOCKED];

	*seen = (struct observation){ .now_ns = ending->end_ns };
	wait->unreviewed_ns[UNREVIEWED_BLOCKED] &= ~REVIEW_FORCED;
	seen->time_ns = review_time(wait, ending, PART_BLOCKED);
	if (!seen->time_ns && length_ns < REVIEW_NS && !wait->retry.site)
		return false;
	observe_blocked(seen, ending, wait, task);
	/* The next wait looks its site up again, and so gets the daemon's latest verdict. */
	wait->place = 0;

	struct account *account = account_open(wait, task, account_choose(wait, seen->site),
					       seen->site, wait->reason);
	__u32 visits = length_ns >= REVIEW_NS ? 1 : seen->time_ns / (length_ns + 1000);
	bool goes_on = wait->retry.site == seen->site;
	__u8 epoch = stack_epoch(task, seen->now_ns);

	account->visits += visits;
	account->woken += seen->timed_out ? 0 : visits;
	seen->lacks_stack = account->stack_epoch != epoch;
	if (goes_on && wait->retry.has_stack)
		seen->length_ns = 0;

	int pick = sampler_pick(seen, &cpu->budget);
	struct count *count = &parts->counts[PART_BLOCKED];

	/* A chain that goes on is no stall yet, but it needs a stack from while it lasts. */
	cpu->stack_is_for_retry = goes_on;
	if (goes_on)
		seen->length_ns = 0;
	review_book(account, seen, pick, count);
	if (pick == PICK_NONE)
		return false;
	wait->retry.is_sampled |= goes_on;
	account->stack_epoch = epoch;
	count->longest.end_ns = ending->start_ns + length_ns;
	parts->reasons[PART_BLOCKED] = wait->reason;
	parts->sites[PART_BLOCKED] = seen->site;
	return true;
}

/* The time throttled, or in the run queue. A stack that is being taken anyway serves it too. */
static __noinline bool review_runnable(struct cpu_state *cpu, struct task_wait *wait,
				       struct task_struct *task, struct parts *parts, __u64 part)
{
	const struct ending *ending = &cpu->ending;
	struct observation *seen = &cpu->seen;
	__u8 reason = part_reason(wait, part);

	*seen = (struct observation){ .now_ns = ending->end_ns,
				      .length_ns = ending->parts.ns[part] };
	seen->time_ns = review_time(wait, ending, part);
	if (!seen->time_ns)
		return false;
	turn_add_wait(wait, seen, seen->length_ns, false);
	seen->site = process_site(wait, task, reason);

	struct account *account =
		account_open(wait, task, SITE_ACCOUNTS + part - 1, seen->site, reason);

	/* After a wakeup, the daemon has the stack in which the thread was blocked. */
	seen->lacks_stack =
		!wait->blocked && account->stack_epoch != stack_epoch(task, seen->now_ns);

	int pick = sampler_pick(seen, &cpu->budget) ?: cpu->stack_due ? PICK_STALL : PICK_NONE;

	review_book(account, seen, pick, &parts->counts[part]);
	if (pick == PICK_NONE)
		return false;
	account->stack_epoch = stack_epoch(task, seen->now_ns);
	parts->counts[part].longest.end_ns = ending->end_ns;
	parts->reasons[part] = reason;
	parts->sites[part] = seen->site;
	return true;
}

/* Sets `stack_due` if it has put something in the capture that needs the thread's stack. */
static __noinline void review_wait(struct cpu_state *cpu, struct task_struct *task)
{
	struct capture *capture = map_element(&captures, 0);
	struct task_wait *wait = wait_of(task);

	cpu->review_due = false;
	/* Its process can have taken a name that is no target while it waited. */
	if (!capture || !wait || !comm_is_target(task))
		return;

	struct parts *parts = &capture->copy.start.parts;

	for (int part = 0; part < MAX_PARTS; part++)
		parts->counts[part].samples = 0;
	cpu->stack_is_for_retry = false;
	/* Being preempted between two retries does not end their chain. */
	if (!wait->blocked)
		wait->retry.resumed_ns += cpu->ending.end_ns - cpu->ending.start_ns;

	cpu->stack_due = wait->blocked && review_blocked(cpu, wait, task, parts);
	if (cpu->ending.parts.ns[PART_THROTTLED] &&
	    review_runnable(cpu, wait, task, parts, PART_THROTTLED))
		cpu->stack_due = true;
	if (review_runnable(cpu, wait, task, parts, PART_RUNQUEUE))
		cpu->stack_due = true;
	cpu->budget.taken += cpu->stack_due;
}
