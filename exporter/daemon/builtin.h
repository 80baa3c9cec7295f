/* All that this binary can put on /metrics without a plugin. Both tables end with NULL. */
#pragma once

#include "exporter/metrics/self.h"

/* In the order in which they open. */
extern const struct collector *const builtin_collectors[];

extern const struct self_metrics *const builtin_self_metrics[];
