/*
 * What the stacks add to the kernel's counts: which time was spent in the middle of work, and which
 * belongs under another reason than the system call suggested. They also hold the waits of
 * coroutines. The recorder's thread writes them, and the collector's thread takes them.
 */
#pragma once

#include <glib.h>
#include <stdint.h>

#include "bpf/offcpu/offcpu.h"

/* Of one cgroup. */
struct correction {
	uint64_t active_ns[REASON_COUNT];
	int64_t moved_ns[REASON_COUNT];
	/* The changes to the histograms, by reason; or NULL, as they mostly are. */
	struct moved_waits {
		int64_t total_ns;
		int64_t buckets[WAIT_BUCKETS];
	} * waits;
};

/* A table of them, by cgroup id. */
GHashTable *correction_table_new(void);

struct corrections;

struct corrections *corrections_new(void);
void corrections_free(struct corrections *corrections);

void corrections_add_active(struct corrections *corrections, uint64_t cgroup_id,
			    enum wait_reason reason, uint64_t time_ns);
/*
 * Moves its time in the counters, and its sampled waits that have ended in the histograms. None of
 * those ended before the monotonic `since_ns`.
 */
void corrections_move(struct corrections *corrections, uint64_t cgroup_id, enum wait_reason from,
		      enum wait_reason to, const struct count *count, int64_t since_ns);

/* These two are for waits that the kernel has not counted: their time, and one that has ended. */
void corrections_add_time(struct corrections *corrections, uint64_t cgroup_id,
			  enum wait_reason reason, uint64_t time_ns);
void corrections_add_wait(struct corrections *corrections, uint64_t cgroup_id,
			  enum wait_reason reason, uint64_t length_ns);

/* Adds those made since the last call to a table. */
void corrections_take(struct corrections *corrections, GHashTable *sums);
