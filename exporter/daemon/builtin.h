/*
 * All that this binary can put on /metrics without a plugin, including what the sources and the
 * sinks bring. Each array ends with NULL, and the caller frees it.
 */
#pragma once

#include "exporter/metrics/self.h"

/* In the order in which they open. */
const struct collector **builtin_collectors(void);

const struct self_metrics **builtin_self_metrics(void);
