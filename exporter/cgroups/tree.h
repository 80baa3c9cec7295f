/* Lists the cgroups of a hierarchy. */
#pragma once

#include <cpulens/collector.h>
#include <glib.h>

struct cgroup_node {
	struct listed_cgroup entry; /* first, so that a pointer to it also points to the node */
	struct cgroup_node *parent; /* NULL for the root */
	const char *name;	    /* in its parent, or "." for the root */
	uint64_t id;		    /* the kernel's, which is its inode number */
	unsigned int depth;
	bool target;

	/* For selector.c. */
	bool was_selected; /* by the previous update */
	bool preferred;	   /* over other new cgroups */

	char path[];
};

struct hierarchy;

/* The nodes of the targets and of their ancestors, level by level. Nothing else is visited. */
GPtrArray *cgroup_tree_list(const char *const *targets, const char *const *excluded,
			    struct hierarchy *hierarchy);
