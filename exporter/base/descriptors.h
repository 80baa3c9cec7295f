/*
 * The daemon's one budget of descriptors. Each use that a client or a workload can make grow has a
 * share of the limit on open files, and stays within it. The shares leave a quarter of the limit
 * to what the host's size fixes: BPF objects, perf events, the store, the listeners and the
 * workers.
 */
#pragma once

/* In sixty-fourths. */
enum descriptor_share {
	DESCRIPTORS_CONNECTIONS = 32,
	DESCRIPTORS_MAPPED_FILES = 6,
	DESCRIPTORS_UPROBES = 5,
	DESCRIPTORS_JIT_FILES = 3,
	DESCRIPTORS_NEW_TABLES = 1,
	DESCRIPTORS_DOWNLOADS = 1,
};

/* How many that use may have open: at least 1, and at most `most`. */
unsigned int descriptors_allowed(enum descriptor_share share, unsigned int most);
