/* What the recorder's other files need of it. */
#pragma once

#include "exporter/recorder/stream.h"

/* Loads the shared part of the probes, the first time. */
int recorder_load(struct recorder *recorder, struct error *err);

/* NULL until that has worked. Any thread may use them once recorder_is_running(). */
struct stacks *recorder_stacks(struct recorder *recorder);
struct stream *recorder_stream(struct recorder *recorder);
