#pragma once

#include <linux/types.h>
#include <stdbool.h>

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

/* How the waits of one cgroup and reason are being sampled. */
struct wait_sampler {
	__u64 quiet_until_ns; /* no wait is taken before the running total has passed this */
	__u64 longest_ns;     /* in `window` */
	__u32 window;
	__u32 period;
	__u16 taken; /* in `period` */
	__u16 level; /* how many times the threshold has been doubled */
};

struct reason_waits {
	__u64 total_ns;
	struct wait_sampler sampler;
	__u64 buckets[WAIT_BUCKETS];
};

/* The waits that have ended. */
struct cgroup_waits {
	__u64 held_ns[HOLDER_KINDS];
	__u64 has_quota;
	struct reason_waits reasons[REASON_COUNT];
};

/* A series can also have a slot in an array, which is faster: see wait_series.bpf.h. */
#define NEAR_BITS 7
#define NEAR_SERIES (1 << NEAR_BITS)
#define NEAR_FREE 0
#define NEAR_CLEARING 1
#define NEAR_CLAIM(id) (~(id))

struct near_series {
	__u64 claim;
	struct cgroup_waits waits;
};

static inline __attribute__((always_inline)) __u64 near_place(__u64 id)
{
	return id * 0x9e3779b97f4a7c15 >> (64 - NEAR_BITS);
}

/* What the iterator `list_waiting` gives for each part of a wait that has not ended. */
struct open_wait {
	__u64 series;
	__u64 length_ns;
	__u64 reason;
};

/* What it means to block in a system call. The daemon, which knows their numbers, fills a table. */
#define MAX_SYSCALLS 512

enum syscall_class {
	SYSCALL_UNLISTED,
	SYSCALL_FUTEX,
	SYSCALL_TRANSFER, /* reads or writes a descriptor, which may be a file or a socket */
	SYSCALL_RESTART,
	SYSCALL_REASON, /* plus the reason that it always has */
};
