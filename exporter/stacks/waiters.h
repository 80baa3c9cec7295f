/* The stacks of the threads that are still waiting. Each is walked once, however long the wait. */
#pragma once

#include "exporter/stacks/walks.h"

struct waiters;

struct waiters *waiters_new(struct walks *walks);
void waiters_free(struct waiters *waiters);

/* `trace` is borrowed. It is NULL if the wait's stack could not be kept. */
typedef void waiter_callback(void *context, const struct swept_wait *wait, struct trace *trace);

/* Reads a sweep's records to their end, and forgets the threads that are not among them. */
int waiters_read(struct waiters *waiters, int iterator_fd, waiter_callback *callback,
		 void *context);
