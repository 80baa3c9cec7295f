/* Which cgroups --target.cgroup and --target.exclude-cgroup select. */
#pragma once

#include <cpulens/collector.h>

/* Whether `path` is `root` or lies below it, by whole components. Both are normalised: "/a/b". */
bool cgroup_path_within(const char *path, const char *root);

/*
 * The lists end with NULL and hold normalised paths. No targets means the whole host. The longest
 * entry that holds `path` decides, and an exclusion wins a tie.
 */
enum cgroup_scope cgroup_scope_of(const char *const *targets, const char *const *excluded,
				  const char *path);
