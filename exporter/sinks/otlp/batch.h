/*
 * A window's samples in the order in which they are sent. That order follows from their content
 * alone, so a window that took several requests can be resumed from the disk after a restart.
 */
#pragma once

#include "exporter/model/window.h"

/* Returns its samples, summed over the CPUs. Those of one resource are together, and by type. */
GArray *otlp_batch_new(const struct window *window);

/* Whether both belong to one resource, which is the processes of one name in one cgroup. */
bool otlp_same_resource(const struct sample *a, const struct sample *b);
