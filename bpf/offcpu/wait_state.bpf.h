/*
 * The off-CPU state of each thread. Every thread has task storage. A lookup there is slow, so if
 * its slot in a small array is free when it is first seen, it uses that instead, for life.
 */
#pragma once

#include "bpf/shared/maps.bpf.h"

#define NEAR_THREADS 2048

/* The fields that every switch needs are in the first 64 bytes. */
struct task_wait {
	__u32 tid; /* in `near_threads`, where 0 marks a free place */
	__u32 n_idle_waits;
	__u64 usual_idle_ns;

	__u64 cgroup_id; /* the cgroup for which `targeted` and `series` were worked out */
	__u64 series;

	__u64 start_ns;	   /* 0 while the thread runs, or is no target */
	__u64 runnable_ns; /* 0 while it is blocked */
	__u64 queue;	   /* the cfs_rq that it joined then */
	bool targeted;
	bool blocked;	       /* whether the wait has that part */
	bool may_be_throttled; /* if so, `throttle_ns` is that queue's throttle clock then */
	__u8 reason;	       /* of the blocked part */
	__u8 syscall_reason;   /* of the last system call that blocked, in case it is restarted */
	__u16 futex_counter;   /* low bits of the address of a futex that is known to be no lock */

	__u64 throttle_ns;
	__u64 contended_ns; /* when it last met a held kernel lock */

	/* What sweeps have already put in profiles, of the wait that began at `swept_start_ns`. */
	__u64 swept_start_ns;
	__u64 swept_ns[MAX_PARTS];
};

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
	return wait_of(task);
}

static __always_inline void wait_free(struct task_struct *task)
{
	struct task_wait *near = near_thread(task->pid);

	if (near->tid != (__u32)task->pid)
		return;
	*near = (struct task_wait){ .tid = near->tid };
	__sync_lock_test_and_set(&near->tid, 0);
}
