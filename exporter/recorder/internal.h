/* What the recorder's metrics need of it. Any thread may call these once recorder_is_running(). */
#pragma once

#include "exporter/recorder/recorder.h"
#include "exporter/recorder/stream.h"

struct source_set *recorder_sources(struct recorder *recorder);
struct stream *recorder_stream(struct recorder *recorder);
