/*
 * Symbolizes the frames that are in no file, by asking the runtimes on a work queue.
 *
 * A JIT compiler reuses addresses, so these names are never cached. Instead, the id of a stack with
 * such frames includes its process and an epoch, and we end the epoch before we ask the runtimes.
 * So the names are always newer than every sample that was counted under that id.
 */
#pragma once

#include "exporter/stacks/trace.h"
#include "exporter/worker/work_queue.h"

struct jit_names;

struct jit_names *jit_names_new(struct control *control, int procfs_fd,
				const struct worker_options *options,
				const struct work_queue_options *queues);
/* Returns false if a job is stuck. That job and its memory are then left behind. */
bool jit_names_free(struct jit_names *names);

/* The symbolizer calls these from its functions of the same names. They fill a trace's
 * `jit_frames`. */
bool jit_names_prepare(struct jit_names *names, struct trace *trace);
void jit_names_send(struct jit_names *names, int64_t now_ns);
void jit_names_receive(struct jit_names *names);
void jit_names_tick(struct jit_names *names, int64_t now_ns);
