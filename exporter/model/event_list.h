/* The longest of the events that ended in a span and pass a selection. */
#pragma once

#include "exporter/model/selection.h"
#include "exporter/model/window.h"

struct event_list {
	const struct selection *selection; /* or NULL for all */
	struct span span;
	unsigned int limit;
	GArray *events;	 /* from events_new(), the longest first */
	GArray *covered; /* the parts of `span` that were recorded; the caller adds them */

	/* The caller may set these. */

	/*
	 * Its events get no stacks, which are most of their memory. A cause's samples become one,
	 * which has their count. A cause that had only a stack gets an empty array of them.
	 */
	bool drops_stacks;
	/* A wait is stored again in each window for as long as it goes on. Keep its last entry. */
	bool joins_ongoing;
};

struct event_list *event_list_new(const struct selection *selection, struct span span,
				  unsigned int limit);
void event_list_free(struct event_list *list);
DEFINE_AUTO(struct event_list, event_list_free)

/* An event shorter than this cannot enter the list any more. */
int64_t event_list_threshold_ns(const struct event_list *list);
/* Whether an event might enter, judged without its stack. */
bool event_list_wants(const struct event_list *list, const struct event *event);
/* Copies the event if it belongs in the list and is not there yet. */
void event_list_offer(struct event_list *list, const struct event *event);
void event_list_add_window(struct event_list *list, const struct window *window);
