/*
 * Notices a thread whose own events, as `perf stat CMD` opens them, cannot get a counter. The
 * kernel places the events of a CPU before those of a thread, and rotates each kind only among
 * itself, so such a thread would wait for as long as the daemon runs.
 */
#pragma once

#include "bpf/shared/kernel.bpf.h"

#define PERF_EVENT_STATE_INACTIVE 0 /* enabled, and not on the PMU */

/* `perf record` gives a thread an event for each CPU. */
#define MAX_THREAD_EVENTS 512

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct list_head___events {
	struct list_head___events *next;
};

struct perf_event___listed {
	struct list_head___events event_entry;
	int cpu;
	enum perf_event_state {
		PERF_EVENT_STATE_ACTIVE = 1
	} state;
};

struct perf_event_context {
	struct list_head___events event_list;
};

struct task_struct___one_context {
	struct perf_event_context *perf_event_ctxp;
};

/* The layout before 6.2. The first context is for hardware events. */
struct task_struct___two_contexts {
	struct perf_event_context *perf_event_ctxp[1];
};

#pragma clang attribute pop

struct event_search {
	struct list_head___events *head, *entry;
	bool found;
};

static long event_search_step(__u32 i, struct event_search *search)
{
	struct list_head___events *entry = search->entry;

	entry = BPF_CORE_READ(entry, next);
	if (!entry || entry == search->head)
		return 1;

	struct perf_event___listed *event =
		(void *)entry - bpf_core_field_offset(struct perf_event___listed, event_entry);
	int cpu = BPF_CORE_READ(event, cpu);

	search->entry = entry;
	if (BPF_CORE_READ(event, state) != PERF_EVENT_STATE_INACTIVE ||
	    (cpu >= 0 && cpu != (int)bpf_get_smp_processor_id()))
		return 0;
	search->found = true;
	return 1;
}

static __always_inline struct perf_event_context *event_context_of(void *task)
{
	struct task_struct___one_context *one = task;
	struct task_struct___two_contexts *two = task;

	if (bpf_core_field_exists(one->perf_event_ctxp))
		return BPF_CORE_READ(one, perf_event_ctxp);
	return BPF_CORE_READ(two, perf_event_ctxp[0]);
}

/* Checks the current thread. It is global, so that the verifier checks it once. */
__noinline int thread_lacks_counter(void)
{
	struct perf_event_context *context = event_context_of((void *)bpf_get_current_task());
	struct event_search search = {};

	if (!context)
		return false;
	search.head = search.entry = &context->event_list;
	bpf_loop(MAX_THREAD_EVENTS, event_search_step, &search, 0);
	return search.found;
}
