/*
 * Selects the cgroups that have series of their own, up to --collector.cgroup.max. All collectors
 * share one selector, so every cgroup that has a series also has its cpulens_cgroup_info. Any
 * thread may call these functions.
 */
#pragma once

#include "exporter/cgroups/hierarchy.h"

struct cgroup_selector;

/* The arguments must outlive it. `mounts` is NULL if no hierarchy is mounted. */
struct cgroup_selector *cgroup_selector_new(const struct cgroup_mounts *mounts,
					    const char *const *targets, const char *const *excluded,
					    unsigned int max);
void cgroup_selector_free(struct cgroup_selector *selector);

const struct cgroup_mounts *cgroup_selector_mounts(const struct cgroup_selector *selector);
unsigned int cgroup_selector_max(const struct cgroup_selector *selector);

/*
 * Lists the hierarchy, selects again, and returns the nodes with the selected ones marked. A cgroup
 * stays selected for as long as it exists, so that its series do not flap.
 */
GPtrArray *cgroup_selector_update(struct cgroup_selector *selector, struct hierarchy *cpu,
				  unsigned int *ret_omitted);

enum cgroup_status {
	CGROUP_UNLISTED, /* the last update did not see it */
	CGROUP_OMITTED,
	CGROUP_SELECTED,
};

/* Looks up the kernel's id. For a selected cgroup it also gives the label, which the caller frees.
 */
enum cgroup_status cgroup_selector_find(struct cgroup_selector *selector, uint64_t id,
					char **ret_label);
