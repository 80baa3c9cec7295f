#pragma once

#include "exporter/recorder/sink.h"

/* Its state is a `struct exemplars`. */
extern const struct sink exemplars_sink;
