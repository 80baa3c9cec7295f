/*
 * The daemon's budget of file descriptors. Each use that a client or a workload can make grow gets
 * a share of the limit on open files. A fifth of it is left for the uses that only depend
 * on the host's size: BPF objects, perf events, the store, listeners and workers.
 */
#pragma once

/* Each share is in sixty-fourths of the limit. */
enum descriptor_share {
	DESCRIPTORS_CONNECTIONS = 32,
	DESCRIPTORS_MAPPED_FILES = 6,
	DESCRIPTORS_UPROBES = 5,
	DESCRIPTORS_JIT_FILES = 3,
	DESCRIPTORS_SAMPLED_PROCESSES = 2,
	DESCRIPTORS_NEW_TABLES = 1,
	DESCRIPTORS_DOWNLOADS = 1,
	DESCRIPTORS_STUCK_JOBS = 1,
};

/* How many descriptors that use may have open: at least 1, and at most `most`. */
unsigned int descriptors_allowed(enum descriptor_share share, unsigned int most);
