/*
 * An event is one timed thing that happened to a thread, kept as it was and never summed with
 * others. A stall is an event of off-CPU time. Its causes are events too, of other threads.
 */
#pragma once

#include "exporter/model/sample.h"

/* Among a cause's labels, how it bears on the one before it. */
#define LABEL_RELATION "relation"
#define RELATION_HELD_LOCK "held_lock"
#define RELATION_REPLIED "replied"
#define RELATION_WOKE "woke" /* through a condition variable, a semaphore, a pipe or the like */
#define RELATION_SIGNALLED "signalled"
#define RELATION_EXITED "exited"
#define RELATION_HELD_CPU "held_cpu"
#define RELATION_USED_QUOTA "used_quota"
#define RELATION_FAULTED "faulted"
#define RELATION_COLLECTED "collected"
#define RELATION_WAS_LATE "was_late" /* in stopping for a pause */
/* These are cgroups, and no chain: each bears on the stall itself. The largest comes first. */
#define RELATION_WROTE_TO_DISK "wrote_to_disk"

#define LABEL_ONGOING "ongoing"	  /* LABEL_TRUE on a stall that had not ended by its `end_ns` */
#define LABEL_DEADLOCK "deadlock" /* LABEL_TRUE if its last cause is a thread that came before */
#define LABEL_DEVICE "device"	  /* the disk that a thread waited for, or a cgroup wrote to */
#define LABEL_PEER "peer"	/* ADDRESS:PORT: of a socket whose other end was no known thread */
#define LABEL_THREADS "threads" /* how many a pause stopped */
#define LABEL_BYTES "bytes"	/* what a cgroup wrote */

/*
 * A cause covers the part of the stall that it accounts for. Its `reason`, `detail` and `function`
 * say what it did for most of that time, and it has no `reason` if it ran. Outside the targets it
 * has no `tid`, `thread` or samples.
 *
 * The causes divide the stall's time between their `samples`, which are in nanoseconds. The time
 * that one spent waiting for the next is in the next one's samples, and its own `stack` is where it
 * waited. A sample whose `count` is 0 has a stack that was taken at another time: the thread's
 * usual one at that place, or one that it ran just before or after.
 */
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
/* Gives it arrays of its own, whose members can then be changed. */
void event_unshare(struct event *event);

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
