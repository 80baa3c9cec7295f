#pragma once

#include "exporter/recorder/sink.h"

/* Every sink, in the order in which they open. Ends with NULL. */
extern const struct sink *const sink_table[];
