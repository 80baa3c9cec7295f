/*
 * The thread that probes one request's processes, and goes on to take up those that come later.
 *
 * Whatever touches a process's files or memory can be held up for ever, and not be interrupted
 * (see exporter/worker/work_queue.h). So only this thread does that, and only prober_free() waits
 * for it without a limit.
 */
#pragma once

#include <cpulens/collector.h>

#include "exporter/sources/alloc/processes.h"

/* Appends the uint32_t pid of each process to probe. Returns 0 or a negative errno. */
typedef int list_callback(void *context, GArray *pids);

struct prober;

/* `list` is called on the new thread, and must not block. */
struct prober *prober_new(const struct probing *probing, list_callback *list, void *context);

/* Once this returns, `list` is called no more. */
void prober_cancel(struct prober *prober);

/* Only after prober_cancel(). */
void prober_free(struct prober *prober);

/*
 * Waits a quarter of a second at most. Returns 1 once the first processes have their probes, or one
 * of them has held up the rest for 5 s, and 0 until then. Fails as processes_probe() does.
 */
int prober_await(struct prober *prober, struct error *err);

/* Returns the samples of processes_sample_heaps(), or NULL if that takes over 10 s. Call it once.
 */
GArray *prober_sample_heaps(struct prober *prober);

/* Describes what has probes, and why the rest has none. The caller frees the text. */
char *prober_describe(struct prober *prober);
