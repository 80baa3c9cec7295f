/* The windows that have ended. Every function is safe from any thread. */
#pragma once

#include <cpulens/collector.h>

#include "exporter/profile/profile.h"
#include "exporter/profile/stall_list.h"

struct history_options {
	const char *path; /* "" keeps a short history in memory only */
	int64_t retention_ns;
	int64_t retention_bytes;

	/*
	 * Called for each added window, in order and on any thread, once queries find it: after it
	 * is on disk, unless there is no disk or writing fails.
	 */
	void (*on_kept)(void *context, struct window *window);
	void *context;
};

struct history;

int history_new(const struct history_options *options, struct history **ret, struct error *err);
/* Writes out the windows that are still queued. */
void history_free(struct history *history);

/* Takes a reference. Never waits for the disk, and queries find the window from here on. */
void history_add(struct history *history, struct window *window);

/*
 * The window in progress keeps only its longest stalls, so one that is there now may be gone when
 * it ends. This keeps those of `partial` regardless. If it returns false their ids may not last.
 */
bool history_keep_stalls(struct history *history, const struct window *partial);

/* From the start of the oldest window to the end of the newest. Empty if there is none. */
struct span history_extent(struct history *history);
/* The end of the window that was added last, or 0. */
int64_t history_last_end_ns(struct history *history);

/* What a reader wants of the windows that overlap `span`: their samples, or their stalls. */
struct history_read {
	struct span span;
	struct profile *profile;
	struct stall_list *stalls;

	/* Optional. Asked now and then; true gives -ECANCELED. */
	bool (*abandoned)(void *context);
	void *context;
};

/* What cannot be read is left out, as a gap. */
int history_read(struct history *history, const struct history_read *read);
