/*
 * The review of a wait that has ended: booking its time, and deciding whether to take its stack.
 * It reads none of the thread's own memory, so it can run during the switch.
 *
 * A wait of REVIEW_NS or more is always reviewed. Shorter ones only add to a running total, and the
 * one that carries that past a multiple of REVIEW_NS is reviewed for all of them. So a short wait's
 * chance is in proportion to its length, and a thread's total is right to within REVIEW_NS.
 */
#pragma once

#include "bpf/offcpu/wait_credit.bpf.h"
#include "bpf/offcpu/wait_ending.bpf.h"
#include "bpf/offcpu/wait_evidence.bpf.h"
#include "bpf/offcpu/wait_past.bpf.h"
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
	seen->is_sleep = wait->reason == REASON_SLEEP;
	if (wait_was_for_reply(wait, task, length_ns))
		seen->site |= SITE_AWAITS_REPLY;
	/* The daemon may have judged the site while the thread waited there. */
	seen->verdict = site_verdict(seen->site) ?: seen->site == wait->site ? wait->verdict : 0;
	if (seen->verdict & SITE_HOME)
		wait->turn_start_ns = ending->end_ns;
	turn_add_wait(wait, seen, length_ns, true);
	seen->timed_out = wait_timed_out(task, ending->start_ns, ending->end_ns);

	/* A sleep is meant to time out. A signal may interrupt a lock that passes for a home so
	 * far. */
	bool is_home = seen->verdict & SITE_HOME &&
		       (seen->verdict & SITE_KNOWN || seen->timed_out) &&
		       (seen->verdict & (SITE_MIXED | SITE_SHARED)) != SITE_MIXED;
	bool is_cut_short = !is_home && (length_ns >= REVIEW_NS || wait->retry.site) &&
			    (seen->timed_out ? wait->reason != REASON_SLEEP :
					       wait_was_signalled(address_of(task)));

	seen->is_cut_short = is_cut_short;
	seen->length_ns = review_retry(wait, ending, seen->site, is_cut_short);
}

/* A short wait's spell covers the time that it is reviewed for. */
static __always_inline void spell_set_time(struct spell *spell, const struct observation *seen,
					   __u64 end_ns)
{
	__u64 length_ns = seen->length_ns >= REVIEW_NS ? seen->length_ns :
							 greater(seen->length_ns, seen->time_ns);

	spell->start_ns = end_ns - length_ns;
	spell->end_ns = end_ns;
	spell->waited_us = microseconds(length_ns);
	spell->queued_us = microseconds(seen->now_ns - end_ns);
	spell->site = seen->site;
}

/* Completes what the waker has found, and adds it to the current thread's past. */
__noinline int remember_blocked(struct cpu_state *cpu, struct task_wait *wait, __u32 tid)
{
	if (!cpu || !wait)
		return 0;

	const struct observation *seen = &cpu->seen;
	struct spell *spell = &wait->ended;

	if (!wait->runnable_ns || spell->end_ns != wait->runnable_ns)
		*spell = (struct spell){ .reason = wait->reason };
	spell_set_time(spell, seen, cpu->ending.start_ns + cpu->ending.parts.ns[PART_BLOCKED]);
	spell->flags |= (seen->verdict & SITE_HOME ? SPELL_AT_HOME : 0) |
			(seen->timed_out ? SPELL_TIMED_OUT : 0);
	/* Whoever sent the signal is no cause of a wait that was for something else. */
	if (spell->kind == ENDER_THREAD &&
	    (seen->timed_out ||
	     (seen->is_cut_short && wait->reason != REASON_SLEEP && wait->reason != REASON_OTHER)))
		spell->kind = ENDER_UNKNOWN;
	past_add(wait, spell);
	glimpse_offer(spell, tid, seen->time_ns);
	return 0;
}

/* For a wait whose stack is being taken. */
__noinline int report_cause(struct cpu_state *cpu, const struct task_wait *wait, __u32 tid)
{
	if (!cpu || !wait || wait->ended.kind == ENDER_UNKNOWN ||
	    (cpu->seen.verdict & SITE_KNOWN && !may_be_work(&cpu->seen)))
		return 0;

	__u64 length_ns =
		wait->retry.site ? wait->retry.end_ns - wait->retry.start_ns : cpu->seen.length_ns;

	if (length_ns < CAUSE_MIN_NS)
		return 0;
	cpu->spell = wait->ended;
	cpu->spell.start_ns = cpu->spell.end_ns - length_ns;
	return chain_send(&cpu->spell, tid, greater(length_ns, cpu->seen.weight_ns));
}

__noinline int remember_runnable(struct cpu_state *cpu, struct task_wait *wait, __u32 reason,
				 int quota_levels)
{
	if (!cpu || !wait)
		return 0;

	const __u64 *lengths_ns = cpu->ending.parts.ns;
	struct spell *spell = &cpu->spell;

	*spell = (struct spell){ .reason = reason, .kind = ENDER_CPU };
	spell_set_time(spell, &cpu->seen,
		       cpu->ending.end_ns -
			       (reason == REASON_THROTTLED ? lengths_ns[PART_RUNQUEUE] : 0));
	spell->by.contest.quota_levels = quota_levels;
	if (reason == REASON_RUNQUEUE && lengths_ns[PART_RUNQUEUE] >= CAUSE_MIN_NS) {
		spell->by.contest.holder_tid = cpu->holder.tid;
		spell->by.contest.cpu = cpu->holder.cpu;
	}
	return past_add(wait, spell);
}

/* Returns whether it wants a stack. */
static __noinline bool review_blocked(struct cpu_state *cpu, struct task_wait *wait,
				      struct task_struct *task, struct parts *parts)
{
	const struct ending *ending = &cpu->ending;
	struct observation *seen = &cpu->seen;
	__u64 length_ns = ending->parts.ns[PART_BLOCKED];
	bool is_forced = wait->unreviewed_ns[UNREVIEWED_BLOCKED] & REVIEW_FORCED;

	*seen = (struct observation){ .now_ns = ending->end_ns };
	wait->unreviewed_ns[UNREVIEWED_BLOCKED] &= ~REVIEW_FORCED;
	seen->time_ns = review_time(wait, ending, PART_BLOCKED);
	if (!seen->time_ns && length_ns < REVIEW_NS && !wait->retry.site && !is_forced)
		return false;
	observe_blocked(seen, ending, wait, task);
	remember_blocked(cpu, wait, task_tid(task));
	/* The next wait looks its site up again, and so gets the daemon's latest verdict. */
	wait->place = 0;

	struct account *account = account_open(wait, task, account_choose(wait, seen->site),
					       seen->site, wait->reason);
	__u32 visits = length_ns >= REVIEW_NS ? 1 : seen->time_ns / (length_ns + 1000);
	bool goes_on = wait->retry.site == seen->site;
	__u8 epoch = stack_epoch(task, seen->now_ns);

	account->visits += visits;
	/* Where the kernel has skipped the probe at the wakeup, it has skipped the timer's too. */
	account->woken += seen->timed_out || (!wait->runnable_ns && length_ns) ? 0 : visits;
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
	report_cause(cpu, wait, task_tid(task));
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

	int levels = part == PART_THROTTLED ? greater(task_quota_levels(task) + 1, 1) - 1 : 0;

	remember_runnable(cpu, wait, reason, levels);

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
	parts->counts[part].longest.holder.quota_levels = levels;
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
