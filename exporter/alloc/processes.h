/* The processes of one request, and the probes on the allocators that they map. */
#pragma once

#include "exporter/alloc/uprobes.h"
#include "exporter/worker/worker.h"

#define ALLOC_MAX_PROBES 512

struct processes;

/* `uprobes` must outlive the result. */
struct processes *processes_new(const struct collector_host *host, struct uprobes *uprobes);
void processes_free(struct processes *processes);

/*
 * Probes each allocator that the process maps and that has no probes in it yet. Fails with -EINVAL
 * at the limit, and with -EOPNOTSUPP if the daemon may not or the kernel cannot.
 */
int processes_probe(struct processes *processes, uint32_t pid, struct error *err);

/* A sentence on how many have probes, and on which files. The caller frees it. */
char *processes_describe(const struct processes *processes);
