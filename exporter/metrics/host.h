/* The daemon's side of `struct collector_host`. */
#pragma once

#include "exporter/cgroups/names.h"
#include "exporter/cgroups/selector.h"
#include "exporter/config/config.h"

/* `config` must outlive it. */
struct collector_host *host_new(const struct config *config);
void host_free(struct collector_host *host);

/* NULL if no hierarchy is mounted. */
const struct cgroup_mounts *host_cgroup_mounts(const struct collector_host *host);
struct cgroup_selector *host_cgroup_selector(const struct collector_host *host);
struct cgroup_names *host_cgroup_names(const struct collector_host *host);
