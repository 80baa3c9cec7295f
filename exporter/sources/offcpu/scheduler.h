/* The probes in the scheduler (bpf/offcpu/offcpu.bpf.c), loaded and attached. */
#pragma once

#include <glib.h>

#include "bpf/offcpu/offcpu.h"
#include "exporter/sources/sampling.h"

struct scheduler_probes;

/* Also makes them a source of the recorder, if this kernel lets them take stacks. */
int scheduler_probes_new(const struct collector_host *host, struct scheduler_probes **ret,
			 struct error *err);
void scheduler_probes_free(struct scheduler_probes *probes);

/* Why they take no stacks, with the remedy; or NULL if they do. */
const char *scheduler_probes_stack_problem(const struct scheduler_probes *probes);

/* These return 0 or a negative errno. */
typedef void ended_callback(void *context, uint64_t key, const struct cgroup_waits *waits);
int scheduler_probes_read_ended(struct scheduler_probes *probes, ended_callback *callback,
				void *context);

typedef void open_callback(void *context, const struct open_wait *wait);
int scheduler_probes_read_open(struct scheduler_probes *probes, open_callback *callback,
			       void *context);
