/*
 * Stops of the world. One thread of a runtime leads them all, and waits after each, so its
 * runtime's own counters are read whenever that thread blocks. That gives each pause its exact
 * length.
 */
#pragma once

#include "bpf/offcpu/wait_stack.bpf.h"

/* "VM Threa" is how that thread's name begins in HotSpot, the only runtime with such counters. */
#define LEADER_NAME 0x6165726854204d56

static __always_inline bool may_lead_pauses(struct task_struct *task)
{
	return *(__u64 *)task->comm == LEADER_NAME;
}

/* The histogram has one wait for each pause, however many threads that stopped. */
static __always_inline void pause_count(__u64 series_id, __u64 length_ns)
{
	struct cgroup_waits *series = series_find(series_id);
	__u64 bucket = wait_bucket(length_ns);

	barrier_var(bucket);
	if (!series || bucket >= WAIT_BUCKETS)
		return;
	__sync_fetch_and_add(&series->reasons[REASON_GC].buckets[bucket], 1);
	__sync_fetch_and_add(&series->reasons[REASON_GC].total_ns, length_ns);
}

/* Takes new readings, and gives how far each counter has moved. Returns false if it cannot. */
static __always_inline bool pause_clock_read(struct pause_clock *clock, __u64 *ret_growth)
{
	for (int i = 0; i < PAUSE_COUNTERS; i++)
		if (!user_read(&ret_growth[i], sizeof(__u64), clock->addresses[i]) &&
		    i >= PAUSE_KINDS)
			return false;
	for (int i = 0; i < PAUSE_COUNTERS; i++) {
		ret_growth[i] -= clock->readings[i];
		clock->readings[i] += ret_growth[i];
	}
	return true;
}

/* The kinds of the pause that has ended. The next may have begun already. */
static __always_inline __u32 pause_take_kinds(struct pause_clock *clock, __u32 new_kinds,
					      bool another_has_begun)
{
	__u32 kinds = clock->kinds;

	clock->kinds = kinds && another_has_begun ? new_kinds : 0;
	return clock->kinds ? kinds : kinds | new_kinds;
}

/* For the current thread, which has just blocked. The counters are the process's, so may lie. */
__noinline int pause_look(struct task_wait *wait, __u64 now_ns)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u32 pid = task_pid(task), kinds = 0;
	struct jit_layout *layout = bpf_map_lookup_elem(&jit_layouts, &pid);
	__u64 growth[PAUSE_COUNTERS];

	if (!wait || !layout || layout->start_stack != task->mm->start_stack ||
	    !pause_clock_read(&layout->pauses, growth))
		return 0;

	struct pause_clock *clock = &layout->pauses;
	bool is_first = !clock->is_running;

	clock->is_running = true;
	for (int kind = 0; kind < PAUSE_KINDS; kind++)
		kinds |= (growth[kind] | -growth[kind]) >> 63 << kind;
	/* Several pauses since the daemon's reading cannot be told apart. */
	if (is_first && growth[PAUSE_BEGUN] > 1)
		return 0;
	if (!growth[PAUSE_TOTAL_NS]) {
		clock->kinds |= kinds;
		clock->arrival_ns += growth[PAUSE_ARRIVAL_NS];
		return 0;
	}

	__u64 arrival_ns = clock->arrival_ns ?: growth[PAUSE_ARRIVAL_NS];
	__u64 length_ns = growth[PAUSE_TOTAL_NS] + (clock->total_lacks_arrival ? arrival_ns : 0);

	length_ns -= saturating_sub(length_ns,
				    saturating_sub(now_ns, clock->ended_ns ?: task->start_time));

	struct record_count record = {
		.key.stack = { { NO_STACK, now_ns } },
		.count.objects = arrival_ns,
		.count.visits = clock->readings[PAUSE_THREADS],
		.count.woken = pause_take_kinds(clock, kinds, growth[PAUSE_BEGUN]),
		.count.longest = { .length_ns = length_ns, .end_ns = now_ns },
	};

	/* Its kind may have shown before the first reading, or been taken for the last pause's. */
	if ((!clock->ended_ns || clock->has_merged) && !record.count.woken)
		record.count.woken = PAUSE_KIND_UNKNOWN;
	clock->has_merged = growth[PAUSE_BEGUN] > 1;
	clock->arrival_ns = clock->arrival_ns ? growth[PAUSE_ARRIVAL_NS] : 0;
	clock->ended_ns = now_ns;
	pause_count(wait->series, length_ns);
	if (length_ns >= STALL_MIN_NS && take_stacks)
		count_for_thread(wait, task, wait->site, REASON_GC, &record);
	return 0;
}
