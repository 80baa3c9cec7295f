/* The history's own metrics. Their state is a `struct history`. */
#pragma once

#include "exporter/metrics/builtin.h"

extern const struct metric_source storage_source;
