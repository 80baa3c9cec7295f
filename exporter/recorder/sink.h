/*
 * A sink is whatever takes the finished windows. Its folder ends in one `struct sink`, which
 * exporter/sinks/table.c lists.
 */
#pragma once

#include "exporter/config/config.h"
#include "exporter/metrics/self.h"
#include "exporter/model/window.h"

/* The open sinks of one daemon. */
struct sink_set;

struct sink {
	/*
	 * Optional: an earlier sink of the table. This one then gets each window only when that
	 * one passes it on, rather than from the recorder.
	 */
	const struct sink *follows;

	/* Optional. Refuses bad flags before anything starts, and under --config.check. */
	int (*check)(const struct config *config, struct error *err);
	/* A failure stops the daemon. The earlier sinks of `set` are open, and close later. */
	int (*open)(struct sink_set *set, const struct config *config, void **ret_state,
		    struct error *err);
	/* Gets each window in order, on another part's thread, so it must not block. */
	void (*add_window)(void *state, struct window *window);
	void (*close)(void *state);

	/* Optional. Its own metrics, which are collected from its state. */
	const struct self_metrics *metrics;
};

/* Opens the sinks in order. `table` ends with NULL, and must outlive the result. */
int sink_set_new(const struct sink *const *table, const struct config *config,
		 struct sink_set **ret, struct error *err);
/* Closes them, the last first. */
void sink_set_free(struct sink_set *set);

/* The state that an open sink's `open` gave. */
void *sink_set_state(const struct sink_set *set, const struct sink *sink);

/*
 * Gives a window to each sink that follows `from`. The recorder passes NULL, for those that follow
 * no other. Safe from any thread, also while the set is being closed.
 */
void sink_set_pass_on(struct sink_set *set, const struct sink *from, struct window *window);
