/*
 * Gives samples and events the names of their pods and containers. A container's name is known only
 * a moment after it has started, so this is done as a window ends.
 */
#pragma once

#include "exporter/cgroups/names.h"
#include "exporter/model/window.h"

/* Returns a new reference. `is_fresh` is as for cgroup_names_fill(). */
struct labels *pod_labels_add(struct cgroup_names *names, struct labels *labels, bool *is_fresh);

/* For a window that has not been handed on yet. */
void pod_labels_add_to_window(struct cgroup_names *names, struct window *window);
