/* The recorder's own metrics. Their state is the recorder. */
#pragma once

#include "exporter/metrics/self.h"

extern const struct self_metrics recorder_metrics;
