/* The processes of one request, and the probes on the allocators that they map. */
#pragma once

#include "exporter/alloc/uprobes.h"
#include "exporter/worker/worker.h"

struct processes;

/* `uprobes` must outlive the result. */
struct processes *processes_new(const struct collector_host *host, struct uprobes *uprobes);
void processes_free(struct processes *processes);

/*
 * Probes each allocator that these processes map, where it has no probes yet. Fails with -EINVAL
 * at a limit, and with -EOPNOTSUPP if the daemon may not or the kernel cannot.
 */
int processes_probe(struct processes *processes, const GArray *pids, struct error *err);

/* A sentence on how many have probes, and on which files. The caller frees it. */
char *processes_describe(const struct processes *processes);
