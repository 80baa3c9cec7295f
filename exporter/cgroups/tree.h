/* Lists the cgroups of a hierarchy. */
#pragma once

#include <cpulens/collector.h>
#include <glib.h>

struct cgroup_node {
	struct cgroup_node *parent; /* NULL for the root */
	const char *name;	    /* in its parent, or "." for the root */
	char *label;
	uint64_t id; /* the kernel's, which is its inode number */
	unsigned int depth;
	bool target;

	/* For selector.c. */
	bool incumbent; /* it had series last time */
	bool favoured;	/* for a free place */
	bool selected;

	/* For the caller. */
	bool limits_read;
	bool has_quota;
	double limit_cores;

	char path[];
};

struct hierarchy;

/* The nodes of the targets and of their ancestors, level by level. Nothing else is visited. */
GPtrArray *cgroup_tree_list(const char *const *targets, const char *const *excluded,
			    struct hierarchy *hierarchy);
