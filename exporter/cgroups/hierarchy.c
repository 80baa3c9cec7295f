#include "exporter/cgroups/hierarchy.h"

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

bool hierarchy_read(struct hierarchy *hierarchy, const struct cgroup_node *node, const char *file,
		    char text[static CGROUP_FILE_BYTES])
{
	int parent_fd = hierarchy_parent_fd(hierarchy, node);
	char path[PATH_MAX];

	if (parent_fd < 0 || strlen(node->name) + strlen(file) + sizeof("/") > sizeof(path))
		return false;
	stpcpy(stpcpy(stpcpy(path, node->name), "/"), file);

	AUTO_CLOSE int fd = openat(parent_fd, path, O_RDONLY | O_CLOEXEC);
	ssize_t length = fd < 0 ? -1 : read(fd, text, CGROUP_FILE_BYTES - 1);

	text[MAX(length, 0)] = '\0';
	return length > 0;
}
