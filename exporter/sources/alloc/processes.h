/* The processes of one request, and the probes on the allocators that they map. */
#pragma once

#include "exporter/model/sample.h"
#include "exporter/sources/alloc/uprobes.h"
#include "exporter/worker/worker.h"

/* How they are probed. */
struct probing {
	const char *procfs;
	struct uprobes *uprobes; /* must outlive them */
	int call_fd;		 /* a program */
	int return_fd;		 /* another for type=inuse, or -1 */
};

struct processes;

struct processes *processes_new(const struct probing *probing);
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

/* Fails with -EOPNOTSUPP if type=inuse has met Go, and can see no process's memory. */
int processes_check(const struct processes *processes, struct error *err);

bool processes_have_heaps(const struct processes *processes);
/* As go_heaps_sample(). It can block for ever. */
void processes_sample_heaps(struct processes *processes, GArray *samples);

/* Sentences on how many have probes, on which files, and what is not seen. The caller frees them.
 */
char *processes_describe(const struct processes *processes);
