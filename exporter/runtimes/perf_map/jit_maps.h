/*
 * Has a worker symbolize JIT code from a perf map or a jitdump. The worker caches each file under
 * its key until it is told to forget it, so that it need only read what the file has gained.
 */
#pragma once

#include "exporter/worker/method.h"

extern const struct worker_method jit_maps_method;

/*
 * Gives each address that is a key of `frames` the name that the file has for it now. Here the
 * file's key stands for its process.
 */
int jit_maps_request(struct worker *worker, const struct worker_file *file, bool process_gone,
		     GHashTable *frames, struct error *err);
