#include "exporter/cgroups/scope.h"

#include <string.h>

bool cgroup_path_within(const char *path, const char *root)
{
	size_t length = strlen(root);

	if (strcmp(root, "/") == 0)
		return true;
	return strncmp(path, root, length) == 0 && (path[length] == '\0' || path[length] == '/');
}

/* The length of the longest entry that holds `path`, or 0. */
static size_t longest_match(const char *const *roots, const char *path)
{
	size_t longest = 0;

	for (; *roots; roots++)
		if (cgroup_path_within(path, *roots) && strlen(*roots) > longest)
			longest = strlen(*roots);
	return longest;
}

static bool is_target(const char *const *targets, const char *const *excluded, const char *path)
{
	return (*targets ? longest_match(targets, path) : strlen("/")) >
	       longest_match(excluded, path);
}

enum cgroup_scope cgroup_scope_of(const char *const *targets, const char *const *excluded,
				  const char *path)
{
	if (is_target(targets, excluded, path))
		return CGROUP_TARGET;
	for (const char *const *target = targets; *target; target++)
		if (cgroup_path_within(*target, path) && is_target(targets, excluded, *target))
			return CGROUP_ANCESTOR;
	return CGROUP_OUTSIDE;
}
