/* Keeps each thread's recent waits, and copies them along a chain of wakers: see causes.h. */
#pragma once

#include "bpf/offcpu/wait_waker.bpf.h"

/* Like waits are merged for this long, unless one is much longer than those before it. */
#define MERGED_SPAN_NS 256000000
#define MERGED_SLACK_NS 8000000
#define RESUMED_GAP_NS 2000000
#define BRIEF_IDLE_NS 64000000

#define RANK_INDEX_BITS 3

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct note_chain);
} chain_notes SEC(".maps");

/* Without a branch, which would multiply the verifier's work. Both are below 2^63. */
static __always_inline __u64 greater(__u64 a, __u64 b)
{
	__u64 is_less = (__s64)(a - b) >> 63;

	barrier_var(is_less);
	return (b & is_less) | (a & ~is_less);
}

static __always_inline bool have_same_ender(const struct spell *a, const struct spell *b)
{
	if (a->kind != b->kind || a->kind == ENDER_CPU || a->kind == ENDER_UNKNOWN)
		return a->kind == b->kind;
	if (a->kind == ENDER_THREAD)
		return a->by.thread.tid == b->by.thread.tid;
	return !((a->by.words[0] ^ b->by.words[0]) | (a->by.words[1] ^ b->by.words[1]));
}

/* A timer can interrupt a wait for work too, as PostgreSQL's does to report its statistics. */
static __always_inline bool is_resumed_by(const struct spell *old, const struct spell *new)
{
	__u64 gap_ns = new->start_ns - old->end_ns - old->queued_us * 1000ULL;

	return old->kind == ENDER_UNKNOWN && new->flags &SPELL_AT_HOME &&
	       !(old->flags & SPELL_MERGED) &&
	       new->reason != REASON_SLEEP &&gap_ns <= RESUMED_GAP_NS &&gap_ns <=
				      (old->end_ns - old->start_ns) / 16;
}

enum likeness {
	UNLIKE,
	SAME_WAIT,
	SAME_ENDER,
	SAME_HOME,
};

/* How a new spell stands to the last one at its site. */
__noinline int past_compare(const struct spell *old, const struct spell *new)
{
	if (!old || !new)
		return UNLIKE;
	/* A retry's spell has the earlier ones in it. */
	if (old->start_ns == new->start_ns || is_resumed_by(old, new))
		return SAME_WAIT;
	if (new->end_ns - old->start_ns > MERGED_SPAN_NS ||
	    (new->flags &SPELL_AT_HOME &&new->kind ==
	     ENDER_THREAD &&new->by.thread.busy_us >= SLOW_WAKER_NS / 1000))
		return UNLIKE;

	__u64 old_ns = old->end_ns - old->start_ns, new_ns = new->end_ns - new->start_ns;

	if (have_same_ender(old, new))
		return new_ns <= 2 * old_ns + MERGED_SLACK_NS ? SAME_ENDER : UNLIKE;
	/* A server's waits for its many clients would soon push out all else. */
	if (new->flags & SPELL_AT_HOME &&new_ns <= BRIEF_IDLE_NS &&
	    (old_ns <= BRIEF_IDLE_NS || (old->flags & SPELL_MERGED && old->kind == ENDER_UNKNOWN)))
		return SAME_HOME;
	return UNLIKE;
}

/* The index of the site's last spell, or else of the oldest. This reads no spell, which may be
 * cold. */
__noinline __u64 past_choose(const struct past_index *index, __u32 site)
{
	__u64 best = 0;

	if (!index)
		return 0;
	for (int i = 0; i < PAST_SPELLS; i++) {
		__u64 is_site = ((__u64)(index->sites[i] ^ site) - 1) >> 63;

		best = greater(best, (is_site << 16 | (__u16)(index->n_uses - index->uses[i]))
						     << RANK_INDEX_BITS |
					     i);
	}
	return best & ((1 << RANK_INDEX_BITS) - 1);
}

/* `spell->waited_us` is the time that it stands for. */
__noinline int past_add(struct task_wait *wait, const struct spell *spell)
{
	if (!wait || !spell)
		return 0;

	struct past_index *index = &wait->past_index;
	__u32 site = spell->site & ~SITE_AWAITS_REPLY;
	__u64 at = past_choose(index, site);
	int likeness = UNLIKE;

	barrier_var(at);
	if (at < PAST_SPELLS && index->sites[at] == site) {
		likeness = past_compare(&wait->past[at], spell);
		index->sites[at] = 0;
		if (likeness == UNLIKE)
			at = past_choose(index, site);
	}
	barrier_var(at);
	if (at >= PAST_SPELLS)
		return 0;
	index->sites[at] = site;
	index->uses[at] = ++index->n_uses;

	struct spell *entry = &wait->past[at];

	if (likeness == UNLIKE) {
		*entry = *spell;
		return 0;
	}

	__u64 start_ns = entry->start_ns;
	__u32 waited_us = entry->waited_us;

	*entry = *spell;
	entry->start_ns = start_ns;
	if (likeness == SAME_WAIT) {
		entry->waited_us = microseconds(entry->end_ns - start_ns);
		return 0;
	}
	entry->waited_us += waited_us;
	entry->flags |= SPELL_MERGED;
	if (likeness == SAME_HOME)
		entry->kind = ENDER_UNKNOWN;
	return 0;
}

/* Returns false if the state at that address is no longer that thread's. */
__noinline int past_read(__u64 address, __u32 tid, struct thread_past *ret)
{
	const struct task_wait *wait = (void *)address;
	struct task_struct *task = NULL;

	bpf_probe_read_kernel(&task, sizeof(void *), &wait->task);
	if (!ret || !task || probed_tid(task) != tid)
		return false;

	struct task_struct *leader = BPF_CORE_READ(task, group_leader);

	ret->origin = (struct origin){ .pid = probed_pid(task),
				       .tid = tid,
				       .cpu = BPF_CORE_READ(task, thread_info.cpu),
				       .type = type_id };
	bpf_probe_read_kernel(&ret->origin.cgroup_id, sizeof(__u64), &wait->cgroup_id);
	bpf_probe_read_kernel(&ret->is_target, sizeof(bool), &wait->targeted);
	comm_copy(ret->origin.comm, leader->comm);
	comm_copy(ret->origin.thread, task->comm);
	if (!name_is_target(leader->comm))
		ret->is_target = false;
	bpf_probe_read_kernel(ret->spells, sizeof(ret->spells), wait->past);
	return true;
}

/* How likely a spell of the waker is to be the next link. The daemon has the last word. */
__noinline __u64 chain_rank(const struct spell *spell, const struct spell *link, __u64 from_ns)
{
	if (!spell || !link || spell->kind != ENDER_THREAD)
		return 0;

	__u64 start_ns = spell->start_ns, to_ns = spell_woken_ns(link);
	bool began_turn = spell->flags & SPELL_AT_HOME && spell_began_turn(spell, link);

	if (began_turn && spell_asked_ns(spell) < start_ns)
		start_ns = spell_asked_ns(spell);
	return time_within(start_ns, spell->end_ns, from_ns, to_ns)
	       << began_turn << RANK_INDEX_BITS;
}

/* Reads the thread that ended `link` into `past`, and moves `link` on. Returns how far it got. */
enum {
	CHAIN_BROKEN,
	CHAIN_ENDS,
	CHAIN_GOES_ON
};

__noinline int chain_step(struct thread_past *past, struct spell *link, __u64 from_ns)
{
	__u64 best = 0;

	if (!past || !link || !past_read(link->by.thread.state, link->by.thread.tid, past))
		return CHAIN_BROKEN;
	for (int i = 0; i < PAST_SPELLS; i++)
		best = greater(best, chain_rank(&past->spells[i], link, from_ns) | i);

	__u64 index = best & ((1 << RANK_INDEX_BITS) - 1);

	barrier_var(index);
	if (!past->is_target || index >= PAST_SPELLS ||
	    best >> RANK_INDEX_BITS < (spell_woken_ns(link) - from_ns) / (2 * PAST_SPELLS))
		return CHAIN_ENDS;
	*link = past->spells[index];
	return CHAIN_GOES_ON;
}

/*
 * Where each waiter has a futex of its own, only the stacks show that the waker was just the one
 * ahead in the queue. So this also reads whoever woke that thread, if it is the spell at `index`.
 */
__noinline int chain_add_handover(struct note_chain *chain, __u64 index)
{
	barrier_var(index);
	if (!chain || index >= PAST_SPELLS)
		return false;

	const struct spell *spell = &chain->threads[0].spells[index];
	__u64 n_threads = chain->n_threads;

	barrier_var(n_threads);
	if (!n_threads || n_threads >= CHAIN_THREADS || !chain->threads[0].is_target ||
	    spell->object == chain->wait.object || !spell_hands_over(spell, &chain->wait) ||
	    !past_read(spell->by.thread.state, spell->by.thread.tid, &chain->threads[n_threads]))
		return false;
	chain->n_threads++;
	return true;
}

/* Tells the daemon what ended the wait `spell`, which this changes. */
__noinline int chain_send(struct spell *spell, __u32 tid, __u64 weight_ns)
{
	struct note_chain *chain = map_element(&chain_notes, 0);

	if (!spell || !chain)
		return 0;
	chain->note = (struct note){ .header = { .kind = RECORD_NOTE, .type = type_id },
				     .kind = NOTE_CHAIN,
				     .time_ns = spell->end_ns + spell->queued_us * 1000ULL };
	chain->tid = tid;
	chain->weight_ns = weight_ns;
	chain->wait = *spell;
	chain->n_threads = 0;

	int step = spell->kind == ENDER_THREAD ? CHAIN_GOES_ON : CHAIN_ENDS;

	for (int i = 0; i < CHAIN_THREADS && step == CHAIN_GOES_ON; i++) {
		step = chain_step(&chain->threads[i], spell, chain->wait.start_ns);
		chain->n_threads += step != CHAIN_BROKEN;
	}
	for (int i = 0; i < PAST_SPELLS; i++)
		chain_add_handover(chain, i);

	__u64 size_bytes = __builtin_offsetof(struct note_chain, threads) +
			   chain->n_threads * sizeof(struct thread_past);

	barrier_var(size_bytes);
	if (size_bytes > sizeof(*chain) || !record_send(chain, size_bytes))
		count_limit(LIMIT_CAUSES);
	return 0;
}
