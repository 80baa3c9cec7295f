/* Off-CPU waits that are still in progress. Iterators find them, and stop no thread. */
#pragma once

#include "bpf/capture/thread_state.bpf.h"
#include "bpf/offcpu/wait_accounts.bpf.h"
#include "bpf/offcpu/wait_ending.bpf.h"
#include "bpf/offcpu/wait_owners.bpf.h"

#define SWEEP_SITES 16384
#define SWEEP_WALKS_PER_SITE 24

/* The daemon sets these before each sweep. */
struct sweep_plan sweep;
__u8 sweep_walks[SWEEP_SITES]; /* so far, by the low bits of a site */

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

	if (task->__state == TASK_RUNNING) {
		wait_begin_runnable(wait, task, now_ns);
	} else {
		wait_begin_blocked(wait, task, task_regs(task), now_ns);
		site_locate(wait, task);
		site_apply(wait);
		wait->turn_start_ns = wait->verdict & SITE_HOME ? TURN_AT_HOME : TURN_UNKNOWN;
	}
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
	__u64 reason = wait->reason;

	if (__sync_val_compare_and_swap(&wait->start_ns, start_ns, 0) != start_ns)
		return;
	barrier_var(reason);
	if (series && reason < REASON_COUNT)
		count_wait(&series->reasons[reason], length_ns, COUNTS_SHARED);
	accounts_close(wait, task);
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
		series->has_quota = task_quota_levels(task) >= 0;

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

/* The account of an idle wait at a site whose stack the daemon has already, or NULL. */
static __always_inline struct account *idle_account(struct task_wait *wait)
{
	struct account *account = account_at(wait, account_choose(wait, wait->site));
	__u8 verdict = site_verdict(wait->site);

	if (wait->runnable_ns || account->site != wait->site || account->reason != wait->reason ||
	    (verdict & (SITE_HOME | SITE_MIXED)) != SITE_HOME ||
	    site_verdict(wait->site | SITE_AWAITS_REPLY))
		return NULL;
	return account->stack_epoch || verdict & SITE_UNIFORM ? account : NULL;
}

/* Whether the daemon should walk the stack of a wait that it has not walked yet. */
static __always_inline bool sweep_wants(const struct task_wait *wait, __u64 age_ns, bool is_known)
{
	if (age_ns >= sweep.always_ns || !wait->blocked || STALL_REASONS >> wait->reason & 1)
		return true;

	__u8 *walks = &sweep_walks[wait->site % SWEEP_SITES];

	/* A site with no stack yet always gets one. */
	if ((is_known || *walks) &&
	    (*walks >= SWEEP_WALKS_PER_SITE || (is_known ? sweep.checks-- : sweep.walks--) <= 0))
		return false;
	(*walks)++;
	return true;
}

static __always_inline __u64 whole_quanta(__u64 time_ns)
{
	return time_ns - time_ns % sweep.quantum_ns;
}

/* Notes what has now been booked of the wait that began at `start_ns`. */
static __always_inline void sweep_note(struct task_wait *wait, __u64 start_ns,
				       const __u64 booked_ns[MAX_PARTS])
{
	bool is_same = wait->swept_start_ns == start_ns;

	for (int part = 0; part < MAX_PARTS; part++)
		wait->swept_ns[part] = (is_same ? wait->swept_ns[part] : 0) + booked_ns[part];
	wait->swept_start_ns = start_ns;
}

static __always_inline void sweep_to_account(struct task_wait *wait, struct account *account,
					     const struct swept_wait *found)
{
	if (*(volatile __u64 *)&wait->start_ns != found->start_ns)
		return;
	__sync_fetch_and_add(&account->time_ns, found->unbooked_ns[PART_BLOCKED]);
	sweep_note(wait, found->start_ns, found->unbooked_ns);
	wait->is_walked = false;
}

/* When the thread began to wait there. A JVM's wait for a monitor times out and begins again. */
static __always_inline __u64 blocked_since_ns(const struct task_wait *wait, __u64 start_ns)
{
	return (wait->retry.site & ~SITE_AWAITS_REPLY) == wait->site ? wait->retry.start_ns :
								       start_ns;
}

/* Which part the wait is in, and for how long it has been. */
static __always_inline void sweep_measure(struct swept_wait *out, const struct task_wait *wait,
					  const struct wait_parts *parts)
{
	__u64 blocked_until_ns = out->start_ns + parts->ns[PART_BLOCKED];

	if (wait->runnable_ns) {
		bool is_throttled = parts->ns[PART_THROTTLED] > parts->ns[PART_RUNQUEUE];

		out->current_part = is_throttled ? PART_THROTTLED : PART_RUNQUEUE;
		out->since_ns = blocked_until_ns;
		out->length_ns = parts->ns[PART_THROTTLED] + parts->ns[PART_RUNQUEUE];
		return;
	}
	out->current_part = PART_BLOCKED;
	out->since_ns = blocked_since_ns(wait, out->start_ns);
	out->length_ns = blocked_until_ns - out->since_ns;
}

/*
 * For profiles: books the time that each thread has waited since it was last swept. The daemon gets
 * it with the means to walk its stack, unless another wait at its site can stand for it.
 */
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
	out->first = wait->swept_start_ns != out->start_ns || !wait->is_walked;
	if (!out->start_ns || !comm_is_target(task))
		return 0;

	bool moved = sleeper_has_moved(wait, task);
	struct account *account = idle_account(wait);

	for (int part = 0; part < MAX_PARTS; part++)
		out->unbooked_ns[part] =
			part_unbooked_ns(wait, out->start_ns, part, parts.ns[part]);

	__u64 now_ns = bpf_ktime_get_ns(), age_ns = now_ns - out->start_ns;
	__u64 since_ns =
		wait->reason == REASON_LOCK ? blocked_since_ns(wait, out->start_ns) : out->start_ns;
	bool is_young = now_ns - since_ns < sweep.min_age_ns;

	out->is_stackless =
		out->first && !moved && (is_young || !sweep_wants(wait, age_ns, account));
	out->first &= !out->is_stackless;
	if (out->is_stackless && account)
		sweep_to_account(wait, account, out);
	/* A young wait is left to the slice in which it ends, by when it may have a stack. */
	if (out->is_stackless && (account || is_young))
		return 0;

	wait_origin_fill(&out->origin, wait, task);
	for (int part = 0; part < MAX_PARTS; part++) {
		out->reasons[part] = part_reason(wait, part);
		out->sites[part] = part == PART_BLOCKED ?
					   wait->site :
					   process_site(wait, task, out->reasons[part]);
	}
	sweep_measure(out, wait, &parts);
	sweep.n_suspects += wait_is_suspect(wait, task, now_ns);
	if (!moved)
		out->unbooked_ns[PART_BLOCKED] = whole_quanta(out->unbooked_ns[PART_BLOCKED]);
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

	sweep_note(wait, out->start_ns, out->unbooked_ns);
	wait->is_walked = !out->is_stackless;
	if (moved)
		wait_hand_over(wait, task, out->start_ns, parts.ns[PART_BLOCKED], CONTEXT_RECORDER);
	return 0;
}

/* After the sweep: hands over the time in each thread's accounts. */
SEC("iter/task")
int list_accounts(struct bpf_iter__task *ctx)
{
	struct task_struct *task = ctx->task;
	struct task_wait *wait = task ? wait_of(task) : NULL;
	__u64 booked_ns[ACCOUNTS];
	struct booking booking = {};

	if (!wait || !wait->targeted)
		return 0;
	wait_origin_fill(&booking.origin, wait, task);
	for (int i = 0; i < ACCOUNTS; i++) {
		const struct account *account = &wait->accounts[i];
		__s64 time_ns = account->time_ns;

		booking.origin.site = account->site;
		booking.origin.reason = account->reason;
		booking.time_ns = booked_ns[i] = whole_quanta(time_ns & ~(time_ns >> 63));
		booking.visits = account->visits;
		booking.woken = account->woken;
		/* When its buffer is full the kernel drops all of this, and runs it again. */
		if ((booking.time_ns | booking.visits) &&
		    bpf_seq_write(ctx->meta->seq, &booking, sizeof(booking)))
			return 0;
	}
	for (int i = 0; i < ACCOUNTS; i++) {
		__sync_fetch_and_add(&wait->accounts[i].time_ns, -booked_ns[i]);
		wait->accounts[i].visits = wait->accounts[i].woken = 0;
	}
	return 0;
}
