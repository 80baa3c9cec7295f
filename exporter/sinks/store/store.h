/*
 * The history on disk. One thread writes, and any may call the functions that say so.
 *
 * A block is only ever written by the process that made it, and ends at a restart, a failure or a
 * step of the clock. So nothing is overwritten, and gaps lie between blocks and never inside one.
 */
#pragma once

#include "exporter/sinks/store/alerts.h"
#include "exporter/sinks/store/history.h"

/* The end of a window in a block that this process wrote. All zeroes is before the first. */
struct store_position {
	uint64_t block;
	int64_t end_ns;
};

struct store;

struct store *store_new(const struct history_options *options, struct alerts *alerts);
void store_free(struct store *store);

/* Fails as directory_open() does. The two calls below try again on their own. */
int store_open(struct store *store, struct error *err);
/* Fails with -EFBIG if the window does not fit under the size cap. */
int store_append(struct store *store, const struct window *window, struct store_position *ret,
		 struct error *err);
/* Applies retention, sets damaged blocks aside and saves the alerts. */
int store_maintain(struct store *store, struct error *err);
/* The highest number of a block that no longer has all the windows that it was given. */
uint64_t store_last_reduced(const struct store *store);

/* Any thread. Leaves out what this process wrote after `limit`. */
int store_read(struct store *store, const struct history_read *read, struct store_position limit);

/* Any thread, and with no I/O. */
GArray *store_spans(struct store *store);
void store_get_stats(struct store *store, struct history_stats *stats);
