/* The processes of one request, and the probes on the allocators that they map. */
#pragma once

#include "exporter/sources/alloc/uprobes.h"
#include "exporter/worker/worker.h"

struct processes;

/* `uprobes` must outlive the result. */
struct processes *processes_new(const char *procfs, struct uprobes *uprobes);
void processes_free(struct processes *processes);

/* From any thread: no more files are parsed. */
void processes_cancel(struct processes *processes);

/* Counts these uint32_t pids among the request's. Removes those beyond the limit: -EINVAL. */
int processes_admit(struct processes *processes, GArray *pids, struct error *err);

/*
 * Probes each allocator that the process maps, where it has no probes yet. Fails with -EINVAL at a
 * limit, and with -EOPNOTSUPP if the daemon may not or the kernel cannot. It can block for ever.
 */
int processes_probe(struct processes *processes, uint32_t pid, struct error *err);

/* Removes the probes on the files that processes_probe() has not met since the last call. */
void processes_prune(struct processes *processes);

/* A sentence on how many have probes, and on which files. The caller frees it. */
char *processes_describe(const struct processes *processes);
