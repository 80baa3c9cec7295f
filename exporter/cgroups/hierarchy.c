#include "exporter/cgroups/hierarchy.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "exporter/base/cleanup.h"

#define DIRECTORY_FLAGS (O_PATH | O_DIRECTORY | O_CLOEXEC)

struct hierarchy hierarchy_open(const char *directory)
{
	return (struct hierarchy){ directory ? open(directory, DIRECTORY_FLAGS) : -1, NULL, -1 };
}

void hierarchy_close(struct hierarchy *hierarchy)
{
	fd_clear(&hierarchy->parent_fd);
	fd_clear(&hierarchy->root_fd);
}

int hierarchy_parent_fd(struct hierarchy *hierarchy, const struct cgroup_node *node)
{
	if (node->depth <= 1 || hierarchy->root_fd < 0)
		return hierarchy->root_fd;
	if (node->parent != hierarchy->parent) {
		fd_clear(&hierarchy->parent_fd);
		hierarchy->parent = node->parent;
		hierarchy->parent_fd =
			openat(hierarchy->root_fd, node->parent->path + 1, DIRECTORY_FLAGS);
	}
	return hierarchy->parent_fd;
}

int hierarchy_open_file(struct hierarchy *hierarchy, const struct cgroup_node *node,
			const char *file)
{
	int parent_fd = hierarchy_parent_fd(hierarchy, node);
	char path[PATH_MAX];

	if (parent_fd < 0)
		return -ENOENT;
	if (strlen(node->name) + strlen(file) + sizeof("/") > sizeof(path))
		return -ENAMETOOLONG;
	stpcpy(stpcpy(stpcpy(path, node->name), "/"), file);

	int fd = openat(parent_fd, path, O_RDONLY | O_CLOEXEC);

	return fd < 0 ? -errno : fd;
}
