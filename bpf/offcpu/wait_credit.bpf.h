/*
 * The causes of short waits. A lock that is held for 100 us is too brief to have a sample of its
 * own, but now and then the clock samples its holder. The holder finds that out as it wakes the
 * next waiter, and credits that sample to the waiters' site. The daemon then divides the site's
 * exact time among its credits. Holders that block are sampled likewise, by their reviews.
 */
#pragma once

#include "bpf/offcpu/wait_waker.bpf.h"

/* A thread's short waits are glimpsed once in this much of them, about as often as its CPU time. */
#define WAIT_GLIMPSE_NS 50000000
#define MAX_GLIMPSE_USES 32

static __always_inline struct glimpse *glimpse_here(void)
{
	struct recent_samples *recent = map_element(&recent_samples, bpf_get_smp_processor_id());

	return recent ? &recent->glimpse : NULL;
}

/* Offers a wait that has just been reviewed, and that stands for `time_ns`. */
static __always_inline void glimpse_offer(const struct spell *spell, __u32 tid, __u64 time_ns)
{
	struct glimpse *glimpse = glimpse_here();

	if (glimpse && spell->end_ns - spell->start_ns < STALL_MIN_NS &&
	    bpf_get_prandom_u32() % WAIT_GLIMPSE_NS < time_ns)
		*glimpse = (struct glimpse){ .time_ns = spell->end_ns,
					     .tid = tid,
					     .site = spell->site,
					     .weight_ns = WAIT_GLIMPSE_NS,
					     .reason = spell->reason };
}

static __noinline void credit_send(const struct task_wait *wait, const struct glimpse *glimpse)
{
	struct note_credit credit = {
		.note = { .header = { .kind = RECORD_NOTE, .type = type_id },
			  .kind = NOTE_CREDIT,
			  .time_ns = glimpse->time_ns },
		.waiter_site = wait->site,
		.weight_ns = glimpse->weight_ns,
	};

	origin_fill(&credit.origin, bpf_get_current_task_btf(), type_id);
	credit.origin.site = glimpse->site;
	credit.origin.reason = glimpse->reason;
	if (!record_send(&credit, sizeof(credit)))
		count_limit(LIMIT_CAUSES);
}

/* Returns the glimpse of the current thread, if that falls in what this short wait was waiting for.
 */
static __always_inline struct glimpse *glimpse_within(const struct task_wait *wait, __u64 held_ns)
{
	__u32 tid = task_tid(bpf_get_current_task_btf());
	__u64 now_ns = wait->runnable_ns;
	__u64 since_ns = held_ns > wait->start_ns ? held_ns : wait->start_ns;
	struct glimpse *glimpse = glimpse_here();

	/* A holder's own wait for this lock is no part of its hold. */
	if (!glimpse || glimpse->time_ns <= since_ns || glimpse->tid != tid ||
	    now_ns - since_ns >= STALL_MIN_NS || glimpse->site == wait->site ||
	    glimpse->uses >= MAX_GLIMPSE_USES)
		return NULL;
	glimpse->uses++;
	return glimpse;
}
