/* The metrics that the daemon keeps about itself. */
#pragma once

#include <cpulens/collector.h>

/*
 * The families of one part of the daemon. They have no flag and no thread, and are in every scrape
 * once registry_attach() has given them their state.
 */
struct self_metrics {
	const struct metric_family *families; /* ends with an entry that has no name */
	/* Runs on the threads of scrapes, several at once, and must not block. */
	void (*collect)(void *state, struct metric_sink *sink);
};

/* The state of `process_metrics`. */
struct process_state {
	int64_t start_ns; /* by the wall clock */
	int statm_fd, fds_fd;
};

void process_state_init(struct process_state *state);
void process_state_clear(struct process_state *state);

/* The registry attaches these two itself. */
extern const struct self_metrics outcome_metrics, process_metrics;
