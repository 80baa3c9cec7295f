/*
 * The evidence for causes, which the probes collect and the daemon reads.
 *
 * Each thread keeps its last few waits, and what ended each. Nobody reads them until a wait may be
 * a stall. The probes then copy the past of the thread that ended it, and of the one that ended
 * that thread's wait, and so on, before any of it is overwritten.
 */
#pragma once

#include "bpf/shared/reasons.h"
#include "bpf/shared/shared.h"

#define PAST_SPELLS 6
#define CHAIN_THREADS 6

/* No shorter wait can be a stall, so its cause needs no name. */
#define CAUSE_MIN_NS 1000000

enum ender_kind {
	ENDER_UNKNOWN, /* a timer or an interrupt, whose bystander is never named */
	ENDER_THREAD,
	ENDER_PEER,
	ENDER_DISK,
	ENDER_CPU, /* the thread was runnable */
};

struct waker {
	__u64 state; /* the address of its `struct task_wait` */
	__u32 tid;
	__u32 lead_us; /* from its wakeup to the wait's end: others in a convoy came between */
	/* At its wakeup: the age of its turn, or 0; and how long it had been at this piece of work.
	 */
	__u32 turn_us, busy_us;
};

struct peer {
	__u8 address[16]; /* IPv6, or IPv4 mapped to it */
	__u16 port;	  /* in network order */
};

struct disk {
	__u64 id;
	char name[16];
};

struct contest {
	__u32 holder_tid; /* or 0 */
	__u16 cpu;
	__u8 quota_levels; /* how far above the thread's cgroup the nearest quota is */
};

union ender {
	__u64 words[3];
	struct waker thread;
	struct peer peer;
	struct disk disk;
	struct contest contest;
};

enum spell_flag {
	SPELL_AT_HOME = 1 << 0,
	SPELL_MERGED = 1 << 1, /* it is many waits, with work between them */
	SPELL_TIMED_OUT = 1 << 2,
	SPELL_BY_EXIT = 1 << 3,
	SPELL_ON_SOCKET = 1 << 4,
	SPELL_ON_MUTEX = 1 << 5, /* its `object` alone tells it from a wait for another lock */
	SPELL_ONGOING = 1 << 6,
};

/* One wait, or a run of like waits at one site. */
struct spell {
	__u64 start_ns, end_ns; /* both 0 in a free entry */
	__u32 waited_us;	/* only if it is merged */
	__u32 queued_us;	/* from its end until the thread ran */
	__u32 site;
	__u32 object; /* a hash of the futex, or 0 */
	__u8 reason;
	__u8 flags;
	__u8 kind; /* of `by` */
	union ender by;
};

#define CAUSES_INLINE static inline __attribute__((always_inline))

CAUSES_INLINE __u64 time_within(__u64 start_ns, __u64 end_ns, __u64 from_ns, __u64 to_ns)
{
	start_ns = start_ns > from_ns ? start_ns : from_ns;
	end_ns = end_ns < to_ns ? end_ns : to_ns;
	return end_ns > start_ns ? end_ns - start_ns : 0;
}

/* For a spell that a thread ended: when that thread did so. */
CAUSES_INLINE __u64 spell_woken_ns(const struct spell *spell)
{
	return spell->end_ns - spell->by.thread.lead_us * 1000ULL;
}

/* And when it began the work that led to that. */
CAUSES_INLINE __u64 spell_asked_ns(const struct spell *spell)
{
	__u64 woken_ns = spell_woken_ns(spell), busy_ns = spell->by.thread.busy_us * 1000ULL;

	/* The largest number stands for any longer time. */
	return spell->by.thread.busy_us == ~0U || busy_ns > woken_ns ? 0 : woken_ns - busy_ns;
}

/* Whether that work is the waker's hold of a futex lock, which can have begun no earlier. */
CAUSES_INLINE bool spell_has_hold(const struct spell *spell)
{
	return spell->object && spell->reason == REASON_LOCK;
}

/* Whether the thread's wait at `spell` began the turn in which it ended the wait `next`. */
CAUSES_INLINE bool spell_began_turn(const struct spell *spell, const struct spell *next)
{
	__u64 turn_ns = spell_woken_ns(next) - next->by.thread.turn_us * 1000ULL;

	/* Each of the three numbers has been rounded. */
	return next->by.thread.turn_us &&
	       spell->end_ns + spell->queued_us * 1000ULL - turn_ns + 4000 <= 8000;
}

/* Whether two threads' waits were for the same lock, or in the same queue. */
CAUSES_INLINE bool spells_share_queue(const struct spell *a, const struct spell *b)
{
	return (a->object && a->object == b->object) ||
	       (a->site == b->site && !(a->flags & SPELL_ON_MUTEX));
}

#define HANDOVER_NS 5000000

/* Whether the thread left the futex wait `spell` only just before it ended the futex wait `next`.
 */
CAUSES_INLINE bool spell_hands_over(const struct spell *spell, const struct spell *next)
{
	return spell->kind == ENDER_THREAD && spell->object && next->object &&
	       spell_woken_ns(next) - spell->end_ns < spell->queued_us * 1000ULL + HANDOVER_NS;
}

struct thread_past {
	struct origin origin;
	bool is_target; /* if not, only its process and cgroup may be named */
	struct spell spells[PAST_SPELLS];
};

/* The probes' notes: see RECORD_NOTE. */
enum note_kind {
	NOTE_CHAIN,
	NOTE_CREDIT,
};

struct note {
	struct record header;
	__u64 kind;
	__u64 time_ns;
};

/* Sent for a long wait whose stack is taken, with only the threads that it has. */
struct note_chain {
	struct note note;
	__u32 tid, n_threads;
	__u64 weight_ns; /* the time at its site that it stands for */
	struct spell wait;
	struct thread_past threads[CHAIN_THREADS];
};

/* At `note.time_ns`, a thread was sampled while another was in a short wait for it. */
struct note_credit {
	struct note note;
	struct origin origin; /* it has a site if the thread was itself waiting */
	__u32 waiter_site;
	__u32 weight_ns;
};

/* A thread's id in its own pid namespace, which is the id that a lock records. */
struct inner_id {
	__u64 pid_namespace, tid;
};

/* What the iterator `list_pasts` gives. */
struct open_past {
	struct thread_past past;
	struct spell wait; /* the one in progress, if it has a `start_ns` */
	struct inner_id id;
	/* Where that wait's lock may have its owner's id, or 0. Only the stack can confirm it. */
	__u64 owner_address;
	bool owner_is_sibling; /* the lock is private to its process */
};

#define MAX_OWNERS 64

/* What each cgroup wrote to each disk, in ticks of about a quarter of a second. */
#define WRITE_TICK_SHIFT 28

struct writer_key {
	__u64 disk, cgroup_id, tick;
};

struct writer {
	__u64 bytes, first_ns;
	__u32 pid; /* 0 if there were several, or the kernel wrote for them */
	char comm[COMM_BYTES];
};
