/*
 * Names the frames that are in no file, from their process's perf map or jitdump.
 *
 * Other code can take an address, so these names are never cached. The id of a stack with such
 * frames holds its process and an epoch, which ends before the process's file is read. So the file
 * has been read later than every sample that is counted under that id.
 */
#pragma once

#include "exporter/probes/probes.h"
#include "exporter/stacks/trace.h"
#include "exporter/worker/worker.h"

struct jit_names;

struct jit_names *jit_names_new(struct probes *probes, int procfs_fd,
				const struct worker_options *options, int wake_fd);
/* Returns false if a job is stuck, and is left behind. */
bool jit_names_free(struct jit_names *names);

/* These four are parts of the symbolizer's functions of the same names. They fill `jit_frames`. */
bool jit_names_prepare(struct jit_names *names, struct trace *trace);
void jit_names_send(struct jit_names *names);
void jit_names_receive(struct jit_names *names);
void jit_names_tick(struct jit_names *names, int64_t now_ns);
