/* What those who read a stall ask of it and of its causes. */
#pragma once

#include "exporter/model/event.h"
#include "exporter/model/span.h"

/* No more are shown, since an id has room for no greater index. */
#define EVENT_MAX_SHOWN_CAUSES 8

static inline struct span event_span(const struct event *event)
{
	return (struct span){ event->end_ns - event->duration_ns, event->end_ns };
}

/* Whether it has that label, such as LABEL_ONGOING. */
static inline bool event_has(const struct event *event, const char *key)
{
	return labels_get(event->labels, key)[0];
}

static inline unsigned int event_n_causes(const struct event *event)
{
	return event->causes ? MIN(event->causes->len, EVENT_MAX_SHOWN_CAUSES) : 0;
}

static inline const struct event *event_cause(const struct event *event, unsigned int index)
{
	return &g_array_index(event->causes, struct event, index);
}

static inline bool event_has_relation(const struct event *cause, const char *relation)
{
	return g_str_equal(labels_get(cause->labels, LABEL_RELATION), relation);
}

static inline bool event_has_samples(const struct event *event)
{
	return event->samples && event->samples->len;
}

/* Who had the CPU for which this thread itself waited, or NULL. */
const struct labels *event_holder(const struct event *stall);

struct event_totals {
	uint64_t count, value;
	uint64_t cpu_count;	  /* of the samples that have no reason */
	uint64_t stand_in_value;  /* of those whose stacks were taken at another time */
	uint64_t unsampled_value; /* of those for which there was no such stack either */
};

struct event_totals event_sum_samples(const struct event *event);
