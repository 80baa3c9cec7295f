/* The windows that are held in memory, the oldest first. Not safe from two threads at once. */
#pragma once

#include "exporter/model/window.h"

struct recent_window {
	struct window *window;
	uint64_t serial; /* counts the windows ever added, from 1 */
	uint64_t block;	 /* the block on disk that also holds it, or 0 */
	size_t bytes;	 /* without what it shares */
	bool shares;
};

struct recent {
	GQueue windows; /* struct recent_window */
	uint64_t last_serial;
	size_t bytes;
	int64_t length_ns; /* of the windows, added up */
	GHashTable *stacks, *frames, *labels;
};

struct recent *recent_new(void);
void recent_free(struct recent *recent);

/*
 * Appends `window`, together with those of `more_events` that ended in it. One that is `lasting`
 * is copied so as to share its stacks, frames and label sets with the others, which takes longer
 * than writing it to disk does.
 */
void recent_add(struct recent *recent, struct window *window, const GArray *more_events,
		bool lasting);
void recent_drop_oldest(struct recent *recent);
