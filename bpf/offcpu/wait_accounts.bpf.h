/*
 * Each thread's exact time at each site. A wait's time goes into the thread's account for its site,
 * and leaves it once: with a stack that is taken there, or else with none, when the daemon asks for
 * it or the account is closed. The daemon then supplies the stack that it has last seen there.
 */
#pragma once

#include "bpf/capture/capture.bpf.h"
#include "bpf/offcpu/wait_sites.bpf.h"

/* Turns a site into an unrelated one, and leaves its flags alone. */
#define SITE_TWIN 0x5a5a5a58

/*
 * Counts a record outside `capture`, which a probe that was preempted may be using. The caller has
 * set its `count` and any stack. It is large for a BPF stack, so each caller is a leaf function.
 */
static __always_inline void count_for_thread(struct task_wait *wait, struct task_struct *task,
					     __u32 site, __u8 reason, struct record_count *record)
{
	wait_origin_fill(&record->key.origin, wait, task);
	record->key.origin.site = site;
	record->key.origin.reason = reason;
	if (!count_add(record))
		count_loss(type_id, LOSS_BUFFER_FULL);
}

/* The daemon's iterator takes from an account too, on another CPU. */
static __always_inline __u64 account_take(struct account *account)
{
	__s64 time_ns = account->time_ns;

	if (time_ns <= 0)
		return 0;
	__sync_fetch_and_add(&account->time_ns, -time_ns);
	return time_ns;
}

static __noinline void account_close(struct task_wait *wait, struct task_struct *task,
				     struct account *account)
{
	struct record_count record = {
		.count = { .value = account_take(account),
			   .visits = account->visits,
			   .woken = account->woken },
	};

	if (record.count.value || record.count.visits)
		count_for_thread(wait, task, account->site, account->reason, &record);
	*account = (struct account){};
}

/* When the thread ends, or moves to another cgroup. */
static __noinline void accounts_close(struct task_wait *wait, struct task_struct *task)
{
	for (int i = 0; i < ACCOUNTS; i++)
		account_close(wait, task, &wait->accounts[i]);
	wait->place = 0;
}

/* The index of the site's account, or else of the one that has gone unused for longest. */
__noinline __u64 account_choose(const struct task_wait *wait, __u32 site)
{
	__u64 best = 0;

	if (!wait)
		return 0;
	/* The best is the highest number, so no branch multiplies the verifier's work. */
	for (int i = 0; i < SITE_ACCOUNTS; i++) {
		const struct account *account = &wait->accounts[i];
		__u64 is_site = ((__u64)(account->site ^ site) - 1) >> 63;
		__u64 is_free = ((__u64)account->site - 1) >> 63;
		__u64 rank =
			is_site << 20 | is_free << 19 | (__u8)(wait->uses - account->use) << 8 | i;
		__u64 lower = (__s64)(rank - best) >> 63;

		barrier_var(lower);
		best = (best & lower) | (rank & ~lower);
	}
	return best & 0xff;
}

static __always_inline struct account *account_at(struct task_wait *wait, __u64 index)
{
	barrier_var(index);
	return &wait->accounts[index & (ACCOUNTS - 1)];
}

/* Only the thread itself opens accounts. */
static __always_inline struct account *
account_open(struct task_wait *wait, struct task_struct *task, __u64 index, __u32 site, __u8 reason)
{
	struct account *account = account_at(wait, index);

	if (account->site != site || account->reason != reason) {
		__u8 stack_epoch = account->site == site ? account->stack_epoch : 0;

		account_close(wait, task, account);
		*account = (struct account){ .site = site,
					     .reason = reason,
					     .stack_epoch = stack_epoch,
					     .object = futex_object(task) >> 24 };
	}
	account->use = ++wait->uses;
	return account;
}

/*
 * A runtime parks its threads for many reasons through like calls, so a wait for a lock often has
 * the very depth of the wait for work. But it is on another futex, and then gets a site of its own.
 * A native program can wait for work on a new futex each time, so this is not for those.
 */
__noinline int site_tell_from_home(struct task_wait *wait)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u32 pid = task_pid(task);

	if (!wait)
		return 0;

	const struct account *home = account_at(wait, account_choose(wait, wait->site));

	if (home->site != wait->site || home->object == futex_object(task) >> 24 ||
	    !bpf_map_lookup_elem(&jit_layouts, &pid))
		return 0;
	wait->site ^= SITE_TWIN;
	wait->verdict = site_verdict(wait->site);
	return 0;
}

/* A thread's stack at a site is taken anew every nine minutes. Never 0. */
static __always_inline __u8 stack_epoch(const struct task_struct *task, __u64 now_ns)
{
	/* The id spreads the threads of a pool over that time. */
	return (now_ns + ((__u64)task->pid << 29)) >> 39 | 0x80;
}
