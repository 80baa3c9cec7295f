/* Lists the cgroups of a hierarchy, and chooses those that get series. */
#pragma once

#include <cpulens/collector.h>
#include <glib.h>

struct cgroup_node {
	struct cgroup_node *parent; /* NULL for the root */
	const char *name;	    /* in its parent, or "." for the root */
	unsigned int depth;
	bool target;
	bool incumbent; /* it had series last time */
	bool chosen;

	/* For the caller. */
	bool limits_read;
	bool has_quota;
	double limit_cores;

	char path[];
};

struct hierarchy;

/* The nodes of the targets and of their ancestors. Nothing else is visited. */
GPtrArray *cgroup_tree_list(const struct collector_host *host, struct hierarchy *hierarchy);

/*
 * Marks at most `max` targets as chosen and returns how many are left out. So that series do not
 * flap, a cgroup keeps its place while it exists; free places go to the shallowest. Of paths that
 * are equal once made valid UTF-8, one is chosen. `places` is NULL at first, and kept for next
 * time.
 */
unsigned int cgroup_tree_choose(GPtrArray *nodes, unsigned int max, GHashTable **places);
