/* The history's own metrics. Their state is a `struct history`. */
#pragma once

#include "exporter/metrics/self.h"

extern const struct self_metrics storage_metrics;
