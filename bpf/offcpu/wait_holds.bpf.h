/*
 * How long a lock's holder has had it. A waiter sleeps through several holds, and a newcomer can
 * take the lock ahead of it, so the thread that wakes it may have had the lock for only a moment.
 * Locks that share an entry lose this knowledge.
 */
#pragma once

#include "bpf/offcpu/wait_sites.bpf.h"

#define HOLDS 512

/* One release can wake many threads, within this time of each other. */
#define BROADCAST_NS 1000000

struct hold {
	__u32 object;
	__u32 waker_tid, woken_tid; /* of the last wakeup */
	__u64 woken_ns;
	__u64 earliest_ns; /* the wakeup before that, since when the waker may have held it; or 0 */
	__u64 contended_ns; /* when the first thread blocked after the last wakeup, or 0 */
	/* The last wakeup that ended a long wait, after any passing on. */
	struct spell handed;
};

static struct hold holds[HOLDS];

static __always_inline struct hold *hold_of(__u32 object)
{
	return &holds[(object >> 1) % HOLDS];
}

/* The current thread has blocked on a lock. */
__noinline int hold_contend(__u64 now_ns)
{
	struct hold *hold = hold_of(futex_object(bpf_get_current_task_btf()));

	if (!hold->contended_ns)
		hold->contended_ns = now_ns;
	return 0;
}

/*
 * The current thread is handing a lock to `task`. Returns since when it has held it for certain:
 * since a thread first blocked after the last wakeup, or since that wakeup if it was the one woken.
 */
static __always_inline __u64 hold_end(struct task_struct *task, __u64 now_ns)
{
	__u32 object = futex_object(task), tid = bpf_get_current_task_btf()->pid;
	struct hold *hold = hold_of(object);
	__u64 since_ns = hold->woken_tid == tid ? hold->woken_ns : hold->contended_ns ?: now_ns;

	if (hold->object != object)
		hold->earliest_ns = 0;
	else if (hold->waker_tid != tid || now_ns - hold->woken_ns > BROADCAST_NS)
		hold->earliest_ns = hold->woken_ns;
	hold->object = object;
	hold->waker_tid = tid;
	hold->woken_tid = task->pid;
	hold->woken_ns = now_ns;
	hold->contended_ns = 0;
	return since_ns;
}
