/* The paths of the cgroups that the probes know by id. */
#pragma once

#include "exporter/probes/probes.h"

/* Safe from any thread. Returns the `cgroup` label, which the caller frees, or NULL. */
char *cgroup_path_read(const struct probes *probes, uint64_t id);

/* A cache of those labels, for one thread. */
struct cgroup_paths;

struct cgroup_paths *cgroup_paths_new(struct probes *probes);
void cgroup_paths_free(struct cgroup_paths *paths);

/* Never NULL. Valid until the next sweep. */
const char *cgroup_paths_get(struct cgroup_paths *paths, uint64_t id);

/*
 * Evicts the cgroups that the previous sweep found to be removed, from the cache and the BPF map.
 */
void cgroup_paths_sweep(struct cgroup_paths *paths);
