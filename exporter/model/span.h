/* Stretches of time. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* On the wall clock, the end excluded. */
struct span {
	int64_t from_ns, to_ns;
};

#define SPAN_ALL ((struct span){ 0, INT64_MAX })

static inline bool span_empty(struct span span)
{
	return span.from_ns >= span.to_ns;
}

static inline bool span_holds(struct span span, int64_t time_ns)
{
	return span.from_ns <= time_ns && time_ns < span.to_ns;
}

static inline struct span span_intersect(struct span a, struct span b)
{
	return (struct span){ MAX(a.from_ns, b.from_ns), MIN(a.to_ns, b.to_ns) };
}

static inline bool span_overlaps(struct span a, struct span b)
{
	return !span_empty(span_intersect(a, b));
}

/* The shortest span that holds both. */
static inline struct span span_join(struct span a, struct span b)
{
	if (span_empty(a) || span_empty(b))
		return span_empty(a) ? b : a;
	return (struct span){ MIN(a.from_ns, b.from_ns), MAX(a.to_ns, b.to_ns) };
}

/* An array of spans that are in order, with a gap between each two. */
GArray *spans_new(void);
void spans_add(GArray *spans, struct span span);
/* From the start of the first to the end of the last. */
struct span spans_extent(const GArray *spans);
