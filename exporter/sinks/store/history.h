/* The windows that have ended. Every function is safe from any thread. */
#pragma once

#include <cpulens/collector.h>

#include "exporter/model/event_list.h"
#include "exporter/model/profile.h"

struct history_options {
	const char *path; /* "" keeps a short history in memory only */
	int64_t retention_ns;
	int64_t retention_bytes;
	bool read_only; /* only queries what is at `path`, which a daemon may be holding */

	/*
	 * Called for each added window, in order and on any thread, once queries find it: after it
	 * is on disk, unless there is no disk or writing fails.
	 */
	void (*on_kept)(void *context, struct window *window);
	void *context;
};

struct history;

/*
 * Refuses a store of a newer format, or one that another daemon holds. A path that cannot be
 * written is no error: that is logged, and memory serves until it can.
 */
int history_new(const struct history_options *options, struct history **ret, struct error *err);
/* Writes out the windows that are still queued. */
void history_free(struct history *history);
DEFINE_AUTO(struct history, history_free)

/* Takes a reference. Never waits for the disk, and queries find the window from here on. */
void history_add(struct history *history, struct window *window);

/*
 * The window in progress keeps only its longest events, so one that is there now may be gone when
 * it ends. This keeps those of `partial` regardless. If it returns false their ids may not last.
 */
bool history_keep_events(struct history *history, const struct window *partial);

/* The times that it holds, as from spans_new(). */
GArray *history_spans(struct history *history);
/* From the start of the oldest window to the end of the newest. Empty if there is none. */
struct span history_extent(struct history *history);
/* The end of the window that was added last, or 0. */
int64_t history_last_end_ns(struct history *history);

/* What a reader wants of the windows that overlap `span`: one of the three that follow it. */
struct history_read {
	struct span span;
	struct profile *profile;
	struct event_list *events;
	/* Gets the first that begins in it and is not rolled up, perhaps without events; or NULL.
	 */
	struct window **first;

	/* Optional. Asked now and then; true gives -ECANCELED. */
	bool (*abandoned)(void *context);
	void *context;
};

/* What cannot be read is left out, as a gap. */
int history_read(struct history *history, const struct history_read *read);

/* Takes the body of Alertmanager's webhook, and pins the windows around each alert. */
int history_receive_alerts(struct history *history, const char *body, size_t size_bytes,
			   struct error *err);
/* As from alerts_list(). */
GArray *history_alerts(struct history *history);

struct history_stats {
	bool has_disk; /* else the rest are 0 */
	int64_t disk_bytes;
	uint64_t windows_written;
	uint64_t windows_dropped; /* never written, and never will be */
	int64_t write_ns;
	uint64_t write_errors, read_errors, damaged_files;
};

/* Like history_extent(), never waits for the disk. */
struct history_stats history_get_stats(struct history *history);
