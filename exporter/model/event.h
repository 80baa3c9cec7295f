/*
 * An event is one timed thing that happened to a thread, kept as it was and never summed with
 * others. A stall is an event of off-CPU time. Its causes are events too, of other threads.
 */
#pragma once

#include "exporter/model/sample.h"

/* Among a cause's labels, how it bears on its event. */
#define LABEL_RELATION "relation"
#define RELATION_HELD_CPU "held_cpu"

struct event {
	const char *type; /* as in a sample; NULL for a cause */
	int64_t end_ns;	  /* on the wall clock */
	int64_t duration_ns;
	uint32_t tid, cpu;
	uint32_t count; /* how many like events it stands for, itself included; 0 if not known */
	struct labels *labels;

	/* Each may be NULL. Copies of the event share the arrays, which therefore never change. */
	struct stack *stack;
	GArray *samples; /* from samples_new(): what the thread did in that time */
	GArray *causes;	 /* from events_new(), the nearest first. Those have none of their own. */
};

/* Returns a copy with references of its own. */
struct event event_copy(const struct event *event);
void event_clear(struct event *event);

/* An array of events, which owns the references that they hold. */
GArray *events_new(void);

/* Orders events, the longest first. Only an event and its copy compare equal. */
int event_compare(const void *a, const void *b);

/* Whether it is a slow turn on the CPU, and not a wait. */
bool event_is_busy(const struct event *event);

/* Appends a cause of which only the labels are known. Takes over the reference to those. */
void event_add_cause(struct event *event, struct labels *labels);
/* The labels of the nearest cause with that relation, or NULL. */
const struct labels *event_find_cause(const struct event *event, const char *relation);
