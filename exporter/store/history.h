/* The windows that have ended. Every function is safe from any thread. */
#pragma once

#include <cpulens/collector.h>

#include "exporter/profile/window.h"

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
