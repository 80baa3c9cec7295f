/*
 * The perf maps and jitdumps that a worker has read, so that it need only read what they gain. Each
 * stays under its key until the daemon has the worker forget it.
 */
#pragma once

#include <cpulens/collector.h>

#include "exporter/worker/message.h"

GHashTable *jit_maps_new(void);

/* Answers MESSAGE_GET_JIT_NAMES with the body of MESSAGE_JIT_NAMES. */
int jit_maps_name(GHashTable *maps, const struct message *request, GVariant **ret,
		  struct error *err);
