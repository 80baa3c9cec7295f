/*
 * Opens the files of one hierarchy's cgroups, during one pass over them. Siblings come in a row,
 * so their parent is kept open, and the kernel does not walk its path again for each file.
 */
#pragma once

#include "exporter/cgroups/tree.h"

struct hierarchy {
	int root_fd; /* -1 if it is not mounted; it then has no files */
	const struct cgroup_node *parent;
	int parent_fd;
};

/* `directory` can be NULL. Sets errno if it cannot be opened. */
struct hierarchy hierarchy_open(const char *directory);
void hierarchy_close(struct hierarchy *hierarchy);
#define AUTO_HIERARCHY __attribute__((cleanup(hierarchy_close)))

/* The directory to pass to openat() with the node's `name`, or -1. Valid until the next call. */
int hierarchy_parent_fd(struct hierarchy *hierarchy, const struct cgroup_node *node);

/* Returns a descriptor for reading, or a negative errno. */
int hierarchy_open_file(struct hierarchy *hierarchy, const struct cgroup_node *node,
			const char *file);
