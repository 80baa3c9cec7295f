/* Finds the cgroup hierarchies. */
#pragma once

#include <cpulens/collector.h>

#include "exporter/base/cleanup.h"

/*
 * `cgroupfs_flag` is --path.cgroupfs, or "" to go by PROCFS/self/mountinfo. The directories in the
 * result all stand for the same cgroup. When that is not the host's root, this logs a warning, so
 * call it once. Fails with -EOPNOTSUPP when nothing is mounted.
 */
int cgroup_mounts_find(const char *procfs, const char *cgroupfs_flag, struct cgroup_mounts **ret,
		       struct error *err);
void cgroup_mounts_free(struct cgroup_mounts *mounts);
DEFINE_AUTO(struct cgroup_mounts, cgroup_mounts_free)
