#pragma once

#include "exporter/recorder/sink.h"

/* Pushes each window to --export.otlp.endpoint. Without that flag it has no state and no thread. */
extern const struct sink otlp_sink;
