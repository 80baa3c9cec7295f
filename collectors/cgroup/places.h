/*
 * Which cgroups have series of their own. There is one choice for all collectors, so that each
 * cgroup that has any series also has its cpulens_cgroup_info. Any thread may call these.
 */
#pragma once

#include "collectors/cgroup/hierarchy.h"

struct cgroup_places;

/* The host owns the one that the collectors share. */
struct cgroup_places *cgroup_places_new(const struct collector_host *host);
void cgroup_places_free(struct cgroup_places *places);
struct cgroup_places *host_cgroup_places(const struct collector_host *host);

/*
 * Lists the hierarchy, chooses anew and returns the nodes, of which the chosen are marked. So that
 * series do not flap, a cgroup keeps its place while it exists.
 */
GPtrArray *cgroup_places_update(struct cgroup_places *places, struct hierarchy *cpu,
				unsigned int *ret_omitted);

enum cgroup_place {
	PLACE_UNLISTED, /* the last update did not meet it */
	PLACE_OMITTED,
	PLACE_HELD,
};

/* By the kernel's id. With PLACE_HELD comes the cgroup's label, which the caller frees. */
enum cgroup_place cgroup_places_find(struct cgroup_places *places, uint64_t id, char **ret_label);
