/*
 * One collector on a thread of its own. All its callbacks run there, and whoever waits for one does
 * so with a time limit, so a collector that hangs costs only its own series.
 */
#pragma once

#include "exporter/metrics/snapshot.h"

/* Replaces the `open` of a built-in collector that needs more than the host. */
struct collector_opener {
	int (*open)(void *context, void **ret_state, struct error *err);
	void *context;
};

struct runner_options {
	const struct collector *collector;
	const struct collector_host *host;
	/* Optional. Each run ends with `diagnose`, and nothing is logged. */
	struct collector_report *report;
	struct collector_opener opener; /* optional */
};

struct window_schedule {
	int64_t window_ns;
	/* Optional. Gets a reading at the end of each window, on the collector's thread. */
	void (*on_reading)(void *context, struct snapshot *reading);
	void *context;
};

/* The result of one run of a collector. */
struct outcome {
	const char *collector;
	bool supported, success;
	int64_t duration_ns;
	struct snapshot *snapshot; /* a reference for the caller, or NULL */
	struct error problem;	   /* why it is unsupported or failed, or "" */
};

struct runner;

/* Opens the collector, and waits up to `timeout_ns` for that. It may still open later. */
struct runner *runner_open(const struct runner_options *options, int64_t timeout_ns);

/* Begins the first window. */
void runner_schedule(struct runner *runner, const struct window_schedule *schedule);

/* Asks for a run, or joins the one in progress. Returns a ticket for runner_await(). */
uint64_t runner_request(struct runner *runner);

/*
 * Waits until `timeout_ns` after `asked_ns` on the monotonic clock, or after the start of the
 * callback in progress if that was earlier: nobody waits again for one that is stuck.
 */
void runner_await(struct runner *runner, uint64_t ticket, int64_t asked_ns, int64_t timeout_ns,
		  struct outcome *ret);

/*
 * Closes the collector and frees the runner. Returns false if a callback has not returned within
 * `timeout_ns`: then the thread is left behind, with its host, and `on_reading` is not called
 * again.
 */
bool runner_close(struct runner *runner, int64_t timeout_ns);
