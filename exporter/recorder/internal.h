/* What the recorder's other files need of it. */
#pragma once

#include "exporter/recorder/stream.h"

/* Loads the shared part of the probes, the first time. */
int recorder_load(struct recorder *recorder, struct error *err);

/* NULL until that has worked. */
struct stacks *recorder_stacks(struct recorder *recorder);
struct stream *recorder_stream(struct recorder *recorder);

/* Once this has returned true, any thread may use what the two above return. */
bool recorder_is_running(struct recorder *recorder);
