/*
 * Tells the probes which processes publish their threads' spans, and where. A process is examined
 * on a work queue at its first sample, and ever less often after that, as it may load a library.
 */
#pragma once

#include "exporter/probes/probes.h"
#include "exporter/worker/work_queue.h"

struct thread_contexts;

struct thread_contexts *thread_contexts_new(struct probes *probes, int procfs_fd,
					    const struct work_queue_options *queues);
/* Returns false if a job is stuck. That job and its memory are then left behind. */
bool thread_contexts_free(struct thread_contexts *contexts);

/* Call it for each sample that has a stack. */
void thread_contexts_note(struct thread_contexts *contexts, const struct origin *origin,
			  int64_t now_ns);

void thread_contexts_progress(struct thread_contexts *contexts);
/* Forgets the processes that have exited, or have long had no samples. */
void thread_contexts_sweep(struct thread_contexts *contexts, int64_t now_ns);
