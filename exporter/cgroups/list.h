/* The cgroup list of the collector API. The functions that take a list are declared there. */
#pragma once

#include "exporter/cgroups/names.h"
#include "exporter/cgroups/selector.h"

/* The selector must have mounts. */
int cgroup_list_new(struct cgroup_selector *selector, struct cgroup_names *names,
		    struct cgroup_list **ret, struct error *err);
