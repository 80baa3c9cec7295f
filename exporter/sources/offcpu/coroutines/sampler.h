/*
 * Looks at the processes that have coroutines, on a thread of its own.
 *
 * Waking a thread costs as much as half a look, so one wakeup serves all the processes, and no work
 * queue is involved. As on a queue, a process can block a read for ever. After 2 s another thread
 * then takes over, and leaves that process's cgroup alone until the read returns.
 */
#pragma once

#include "exporter/runtimes/coroutines.h"

struct sampler;
struct sampled_process;

/* It starts no thread until it has a process. */
struct sampler *sampler_new(const char *procfs);
/* Remove the processes first. */
void sampler_free(struct sampler *sampler);

/* Fails with -ESRCH if the process has gone, and with -ENOSPC at the limit of processes. */
int sampler_add(struct sampler *sampler, uint32_t pid, const char *cgroup,
		const struct coroutine_file *file, struct sampled_process **ret);
/* `free_data` is as for wait_log_free(). It is called later if a read is in progress. */
void sampler_remove(struct sampler *sampler, struct sampled_process *process,
		    GDestroyNotify free_data);

struct wait_log *sampled_process_log(struct sampled_process *process);
/* Whether it has exited or called exec, or could not be read at all. */
bool sampled_process_has_ended(struct sampled_process *process);

/* Call it every second. */
void sampler_check(struct sampler *sampler, int64_t now_ns);
