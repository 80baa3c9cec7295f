/* All that was sampled over one stretch of time. Once handed on, a window does not change. */
#pragma once

#include "exporter/model/event.h"
#include "exporter/model/span.h"

struct window_type {
	const char *name; /* as in a sample */
	uint64_t period;  /* what one sample usually stands for, or 0 if that varies */
	uint64_t lost;	  /* samples that were taken and did not get here */
};

struct window {
	/* On the wall clock, the end excluded. After the clock steps back, windows can overlap. */
	int64_t start_ns, end_ns;
	GArray *types;	 /* struct window_type: those being recorded, with samples or without */
	GArray *samples; /* from samples_new() */
	GArray *traced;	 /* a part of those again, with their spans' ids: see trace_ids.h */
	GArray *events;	 /* from events_new(): some that ended in the window, the longest first */
};

struct window *window_new(int64_t start_ns, int64_t end_ns);
struct window *window_ref(struct window *window);
void window_unref(struct window *window);
DEFINE_AUTO(struct window, window_unref)

static inline struct span window_span(const struct window *window)
{
	return (struct span){ window->start_ns, window->end_ns };
}
