/* The stacks of the threads that are still waiting. Each is walked once, however long the wait. */
#pragma once

#include "exporter/stacks/walks.h"

struct offcpu_threads;

struct offcpu_threads *offcpu_threads_new(struct walks *walks);
void offcpu_threads_free(struct offcpu_threads *waiters);

/* `trace` is borrowed. It is NULL if the wait's stack could not be kept. */
typedef void offcpu_thread_callback(void *context, const struct swept_wait *wait,
				    struct trace *trace);

/* Reads a sweep's records to their end, and forgets the threads that are not among them. */
int offcpu_threads_read(struct offcpu_threads *waiters, int iterator_fd,
			offcpu_thread_callback *callback, void *context);
