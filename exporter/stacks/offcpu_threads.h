/*
 * Keeps the stacks of the threads that are off the CPU at a cut. Each stack is unwound once,
 * however long its thread waits.
 */
#pragma once

#include "exporter/stacks/walks.h"

struct offcpu_threads;

struct offcpu_threads *offcpu_threads_new(struct walks *walks);
void offcpu_threads_free(struct offcpu_threads *threads);

/* `trace` is borrowed. It is NULL if the wait's stack could not be kept. */
typedef void offcpu_thread_callback(void *context, const struct swept_wait *wait,
				    struct trace *trace);

/* Reads all of the task iterator's records, and forgets the threads that are not among them. */
int offcpu_threads_read(struct offcpu_threads *threads, int iterator_fd,
			offcpu_thread_callback *callback, void *context);
