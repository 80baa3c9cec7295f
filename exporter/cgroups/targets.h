/* Compares the --target flags with the host, so that a typo does not quietly record nothing. */
#pragma once

#include "exporter/config/config.h"

/*
 * Refuses a cgroup that does not exist and looks like a list, a pattern or a directory under
 * /sys/fs/cgroup. Logs every other cgroup and process name that matches nothing yet. `mounts` is
 * NULL if no hierarchy is mounted.
 */
int targets_check(const struct config *config, const struct cgroup_mounts *mounts,
		  struct error *err);
