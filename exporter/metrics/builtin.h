/* All that this binary can put on /metrics without a plugin. Both tables end with NULL. */
#pragma once

#include <cpulens/collector.h>

/* In the order of opening. */
extern const struct collector *const builtin_collectors[];

/*
 * Families that a part of the daemon keeps about itself. They have no flag and no thread, and are
 * in every scrape once registry_attach() has given them their state.
 */
struct metric_source {
	const struct metric_family *families; /* ends with an entry that has no name */
	/* Runs on the threads of scrapes, several at once, and must not block. */
	void (*collect)(void *state, struct metric_sink *sink);
};

extern const struct metric_source *const builtin_sources[];

/* The state of `process_source`. */
struct process_state {
	int64_t start_ns; /* by the wall clock */
	int statm_fd;	  /* the owner closes it */
};

void process_state_init(struct process_state *state);

extern const struct metric_source outcome_source, process_source, recorder_source;
