#pragma once

#include <linux/types.h>
#include <stdbool.h>

#include "bpf/offcpu/causes.h"
#include "bpf/shared/reasons.h"

/* The key in `waits` of all the cgroups that found it full. No cgroup has this id. */
#define OVERFLOW_SERIES 0

#define WAIT_BUCKETS 44
#define WAIT_MIN_EXPONENT (-20)

/* Bucket i ends at 2^(i + WAIT_MIN_EXPONENT) seconds, inclusive. A second is 2^9 * 5^9 ns. */
#define WAIT_BOUND_NS(i) (1953125ULL << (i) >> (-WAIT_MIN_EXPONENT - 9))

static __attribute__((noinline, unused)) __u64 long_wait_bucket(__u64 ns)
{
	/* The bound of bucket i lies a little below 2^(i + 10) ns. */
	__u64 high = ns >> 10, bucket;

	if (high >> (WAIT_BUCKETS - 2))
		return WAIT_BUCKETS - 1;
	/* Its length in bits. Without branches, which would multiply the verifier's work. */
	for (int width = 1; width < 64; width *= 2)
		high |= high >> width;
	high -= high >> 1 & 0x5555555555555555;
	high = (high & 0x3333333333333333) + (high >> 2 & 0x3333333333333333);
	bucket = ((high + (high >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101 >> 56;

	return bucket + ((WAIT_BOUND_NS(bucket) - ns) >> 63);
}

/* Only short waits can be frequent, so they have a fast path. */
static inline __attribute__((always_inline)) __u64 wait_bucket(__u64 ns)
{
	if (ns > WAIT_BOUND_NS(4))
		return long_wait_bucket(ns);

	/* How many times 2^-20 s has passed, from 0 to 15, picks a digit. */
	__u64 steps = ns * ((1ULL << 60) / 1000000000) >> 40;

	return 0x4444444433332210 >> steps * 4 & 7;
}

/* Who had the CPU while a thread was in the run queue. */
enum holder_kind {
	HOLDER_SAME_CGROUP,
	HOLDER_OTHER_CGROUP,
	HOLDER_KERNEL,
	HOLDER_KINDS,
};

struct reason_waits {
	__u64 total_ns;
	__u64 buckets[WAIT_BUCKETS];
};

/* The waits that have ended. */
struct cgroup_waits {
	__u64 held_ns[HOLDER_KINDS];
	__u64 has_quota;
	struct reason_waits reasons[REASON_COUNT];
};

/* The busiest series also have a place on each CPU: see wait_series.bpf.h. */
#define NEAR_SERIES 16
#define NEAR_FREE 0
#define NEAR_RETIRED 1
#define NEAR_CLAIM(id) (~(id))

/* What the iterator `list_waiting` gives for each part of a wait that has not ended. */
struct open_wait {
	__u64 series;
	__u64 length_ns;
	__u64 reason;
};

/* A wait this long is felt on its own, and so is a turn that takes this much CPU. */
#define STALL_MIN_NS 10000000
#define SLOW_TURN_CPU_NS 50000000
/* A wait that has not ended is listed from this age on. */
#define ONGOING_MIN_NS 1000000000

/* In place of a reason, in the count of a slow turn. Its site is the home where the turn ended. */
#define REASON_SLOW_TURN REASON_COUNT

/*
 * The count of a pause has the reason REASON_GC. Its `visits` are the threads that it stopped, its
 * `objects` the nanoseconds until the last had stopped, and its `woken` has a bit for each of the
 * PAUSE_KINDS, or this one.
 */
#define PAUSE_KIND_UNKNOWN (1 << 7)

/* Sites: see wait_sites.bpf.h. These are bits of a fingerprint. */
#define SITE_AWAITS_REPLY 1U /* the thread was a client, waiting for the reply to its request */
#define SITE_NOT_ZERO (1U << 31)

/* The daemon's verdict on a site. */
enum site_flag {
	SITE_KNOWN = 1 << 0,
	SITE_HOME = 1 << 1,	/* threads are idle there */
	SITE_MIXED = 1 << 2,	/* but some are not */
	SITE_SHARED = 1 << 3,	/* or may not be, unless their wait timed out */
	SITE_LOCK = 1 << 4,	/* its stacks show a lock, whatever the system call is */
	SITE_VARIED = 1 << 5,	/* one thread has had several stacks there */
	SITE_UNIFORM = 1 << 6,	/* all its threads have had the same stack */
	SITE_NOT_LOCK = 1 << 7, /* it only looks like a lock to the kernel */
};

/* Each site has two places in a table of verdicts. One that loses its entry is merely unknown
 * again. */
#define SITE_VERDICTS 32768
#define SITE_FLAG_BITS 8

/* `way` is 0 or 1. */
static inline __attribute__((always_inline)) __u32 site_verdict_index(__u32 site, __u32 way)
{
	return (site ^ way << 1) % SITE_VERDICTS;
}

static inline __attribute__((always_inline)) bool site_verdict_is_of(__u32 entry, __u32 site)
{
	return !((entry ^ site) >> SITE_FLAG_BITS);
}

static inline __attribute__((always_inline)) __u32 site_verdict_entry(__u32 site, __u32 flags)
{
	return site >> SITE_FLAG_BITS << SITE_FLAG_BITS | flags;
}

/* See wait_stack.bpf.h. Older headers lack the type. */
#define MAP_TYPE_USER_RINGBUF 31

struct sweep_plan {
	__u64 min_age_ns; /* a younger wait is not worth a walk of its stack */
	__u64 always_ns;  /* an older one is walked whatever the budgets say */
	/* Time is booked in multiples of this, so the totals of idle threads compress well. */
	__u64 quantum_ns;
	/* The walks of waits that seem idle, and those that only check a stack which is known. */
	__s32 walks, checks;
	__u32 n_suspects; /* out: the waits that `list_pasts` may have more to say about */
};

/* What the iterator `list_accounts` gives: a thread's waits at a site that got no stack. */
struct booking {
	struct origin origin;
	__u64 time_ns;
	__u32 visits, woken;
};

/* What it means to block in a system call. The daemon, which knows their numbers, fills a table. */
#define MAX_SYSCALLS 512

enum syscall_class {
	SYSCALL_UNLISTED,
	SYSCALL_FUTEX,
	SYSCALL_TRANSFER,   /* reads or writes a descriptor, which may be a file or a socket */
	SYSCALL_SOCKET,	    /* its first argument is a socket */
	SYSCALL_POLL_ARRAY, /* poll() and ppoll() */
	SYSCALL_EPOLL,
	SYSCALL_SYNC, /* of the file that is its first argument */
	SYSCALL_RESTART,
	SYSCALL_REASON, /* plus the reason that it always has */
};
