/*
 * The off-CPU state of each thread. Every thread has task storage. A lookup there is slow, so if
 * its slot in a small array is free when it is first seen, it uses that instead, for life.
 */
#pragma once

#include "bpf/offcpu/causes.h"
#include "bpf/shared/maps.bpf.h"

#define NEAR_THREADS 2048

/* See wait_review.bpf.h. */
#define REVIEW_NS (1 << 22)
#define REVIEW_FORCED (1U << 31)
enum {
	UNREVIEWED_BLOCKED,
	UNREVIEWED_QUEUED
};

/* See wait_accounts.bpf.h. After those for sites come one for throttling and one for run queues. */
#define SITE_ACCOUNTS 6
#define ACCOUNTS 8

struct account {
	__s64 time_ns;
	__u32 site; /* 0 if it is free */
	__u32 visits, woken;
	__u8 reason;
	__u8 stack_epoch; /* of the thread's last stack there, or 0 */
	__u8 object;	  /* a hash of the futex on which it first waited there */
	__u8 use;	  /* the thread's `uses` when it was last used */
};

/* See wait_turns.bpf.h. */
struct turn {
	__u64 start_ns; /* which turn the rest is about */
	__u64 blocked_ns, runnable_ns;
};

struct retry {
	__u64 start_ns, end_ns;
	__u64 resumed_ns; /* when the thread ran again after its last wait */
	struct stack_id stack;
	__u32 site; /* 0 if there is no chain */
	__u8 reason;
	bool is_sampled; /* but a stack that went to the daemon as a copy has no id */
	bool has_stack;
};

/* See wait_past.bpf.h. */
struct past_index {
	__u32 sites[PAST_SPELLS]; /* 0 if a later spell has the same one */
	__u16 uses[PAST_SPELLS];  /* `n_uses` when each last changed */
	__u16 n_uses;
};

/* The fields that every switch needs are in the first 88 bytes. */
struct task_wait {
	__u32 tid;   /* in `near_threads`, where 0 marks a free place */
	__u32 place; /* from place_of(), for which `site` and `verdict` hold; or 0 */

	__u64 cgroup_id; /* the cgroup for which `targeted` and `series` were worked out */
	__u64 series;

	__u64 start_ns;	   /* 0 while the thread runs, or is no target */
	__u64 runnable_ns; /* 0 while it is blocked */
	__u64 queue;	   /* the cfs_rq that it joined then, or 0 if that is not known */
	bool targeted;
	bool blocked;	       /* whether the wait has that part */
	bool may_be_throttled; /* if so, `throttle_ns` is that queue's throttle clock then */
	__u8 reason;	       /* of the blocked part */
	__u8 syscall_reason;   /* of the last system call that blocked, in case it is restarted */
	__u8 verdict;	       /* the SITE_ flags of `site` */
	__u16 futex_counter;   /* low bits of the address of a futex that is known to be no lock */
	__u32 unreviewed_ns[2];
	__u64 turn_start_ns;
	/* Set while the thread is a target, and `series` is its cgroup's own: see
	 * wait_is_as_before() */
	__u64 cgroup_key;
	__u32 n_removals;
	__u32 near; /* the place that `series` last had */

	__u64 throttle_ns;
	__u64 contended_ns; /* when it last met a held kernel lock */

	/* What sweeps have already booked, of the wait that began at `swept_start_ns`. */
	__u64 swept_start_ns;
	__u64 swept_ns[MAX_PARTS];
	bool is_walked; /* the daemon has that wait's stack */

	__u8 uses;
	__u32 site;
	__u32 polled_fd; /* in its last poll(), or -1 if that had several */
	struct turn turn;
	struct retry retry;
	struct account accounts[ACCOUNTS];

	__u64 early_wake_ns; /* when it was last woken before it had left its CPU */
	__u64 slow_waker_ns; /* see waker_is_slow() */
	__u64 task;	     /* its address, for whoever has only this struct's */
	__u64 disk, disk_ns; /* where and when it last asked for I/O */
	struct spell ended;  /* the wait that the waker has examined, if its `end_ns` fits */
	struct past_index past_index;
	struct spell past[PAST_SPELLS];
};

/* `turn_start_ns` while the thread is at home, and before it has first been there. */
#define TURN_AT_HOME 0
#define TURN_UNKNOWN 1

struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct task_wait);
} task_waits SEC(".maps");

static struct {
	struct task_wait wait __attribute__((aligned(64)));
} near_threads[NEAR_THREADS];

static __always_inline struct task_wait *near_thread(__u32 tid)
{
	return &near_threads[tid % NEAR_THREADS].wait;
}

static __always_inline struct task_wait *wait_of(struct task_struct *task)
{
	struct task_wait *near = near_thread(task->pid);

	return near->tid == (__u32)task->pid ? near :
					       bpf_task_storage_get(&task_waits, task, NULL, 0);
}

/*
 * Never call this from the scheduler's probes. On 6.1 the allocation can wake kswapd, which
 * would deadlock on the run queue's lock.
 *
 * A thread with a place needs storage too, since exec can give it its leader's id.
 */
static __always_inline struct task_wait *wait_create(struct task_struct *task)
{
	struct task_wait *wait = wait_of(task);

	if (wait)
		return wait;
	__sync_val_compare_and_swap(&near_thread(task->pid)->tid, 0, task->pid);
	bpf_task_storage_get(&task_waits, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
	wait = wait_of(task);
	if (!wait)
		return NULL;
	wait->task = address_of(task);
	wait->turn_start_ns = TURN_UNKNOWN;
	/* With a random start, even a thread that waits only once is reviewed without bias. */
	wait->unreviewed_ns[UNREVIEWED_BLOCKED] = bpf_get_prandom_u32() % REVIEW_NS;
	wait->unreviewed_ns[UNREVIEWED_QUEUED] = bpf_get_prandom_u32() % REVIEW_NS;
	return wait;
}

static __always_inline void wait_free(struct task_struct *task)
{
	struct task_wait *near = near_thread(task->pid);

	if (near->tid != (__u32)task->pid)
		return;
	/* A read that fails fills its target with zeros. */
	bpf_probe_read_kernel(&near->place, sizeof(*near) - sizeof(near->tid), NULL);
	__sync_lock_test_and_set(&near->tid, 0);
}
