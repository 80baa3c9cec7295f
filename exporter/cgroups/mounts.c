#include "exporter/cgroups/mounts.h"

#include <errno.h>
#include <glib.h>
#include <stdlib.h>
#include <string.h>

#include "exporter/base/log.h"
#include "exporter/cgroups/scope.h"

/* How deep to search a directory that is not a mount for a file that shows its version. */
#define VERSION_SEARCH_DEPTH 4

enum hierarchy {
	HIERARCHY_CPU = 1 << 0,
	HIERARCHY_CPUACCT = 1 << 1,
	HIERARCHY_UNIFIED = 1 << 2,
};

struct mount {
	unsigned int hierarchies;
	char *root; /* the mounted cgroup, as our namespace sees it: "/", "/a", "/../.." */
	char *point;
};

static void mount_free(void *data)
{
	struct mount *mount = data;

	g_free(mount->root);
	g_free(mount->point);
	g_free(mount);
}

static unsigned int parse_hierarchies(const char *type, const char *option_list)
{
	if (strcmp(type, "cgroup") != 0)
		return strcmp(type, "cgroup2") == 0 ? HIERARCHY_UNIFIED : 0;

	g_auto(GStrv) options = g_strsplit(option_list, ",", -1);

	return (g_strv_contains((const char *const *)options, "cpu") ? HIERARCHY_CPU : 0) |
	       (g_strv_contains((const char *const *)options, "cpuacct") ? HIERARCHY_CPUACCT : 0);
}

/* The kernel writes only octal escapes, and GLib warns about a backslash at the end. */
static bool is_escaped_path(const char *field)
{
	return *field == '/' && !g_str_has_suffix(field, "\\");
}

/* ID PARENT DEVICE ROOT POINT OPTIONS [TAG...] - TYPE SOURCE OPTIONS, with octal escapes. */
static void add_mount(GPtrArray *mounts, const char *line)
{
	g_auto(GStrv) fields = g_strsplit(line, " ", -1);
	unsigned int count = g_strv_length(fields);

	if (count < 10)
		return;

	struct mount mount = { .hierarchies =
				       parse_hierarchies(fields[count - 3], fields[count - 1]) };

	if (!mount.hierarchies || !is_escaped_path(fields[3]) || !is_escaped_path(fields[4]))
		return;
	mount.root = g_strcompress(fields[3]);
	mount.point = g_strcompress(fields[4]);
	/* A later mount hides an earlier one at the same place. */
	for (unsigned int i = mounts->len; i-- > 0;)
		if (strcmp(((struct mount *)mounts->pdata[i])->point, mount.point) == 0)
			g_ptr_array_remove_index(mounts, i);
	g_ptr_array_add(mounts, g_memdup2(&mount, sizeof(mount)));
}

/* A file that cannot be read lists no mounts. */
static GPtrArray *read_mounts(const char *mountinfo)
{
	GPtrArray *mounts = g_ptr_array_new_with_free_func(mount_free);
	g_autofree char *text = NULL;

	if (g_file_get_contents(mountinfo, &text, NULL, NULL))
		for (char *rest = text; rest;)
			add_mount(mounts, strsep(&rest, "\n"));
	return mounts;
}

/* Levels below the root of our cgroup namespace; negative above it. */
static int depth_of(const char *root)
{
	g_auto(GStrv) names = g_strsplit(root, "/", -1);
	int depth = 0;

	for (char **name = names; *name; name++)
		if (**name)
			depth += strcmp(*name, "..") == 0 ? -1 : 1;
	return depth;
}

/* The mount at or below `directory` that is nearest to the true root of its hierarchy. */
static const struct mount *widest_mount(const GPtrArray *mounts, enum hierarchy hierarchy,
					const char *directory)
{
	const struct mount *best = NULL;

	for (unsigned int i = 0; i < mounts->len; i++) {
		const struct mount *mount = mounts->pdata[i];

		if ((mount->hierarchies & hierarchy) &&
		    cgroup_path_within(mount->point, directory) &&
		    (!best || depth_of(mount->root) < depth_of(best->root)))
			best = mount;
	}
	return best;
}

static const struct mount *mount_holding(const GPtrArray *mounts, const char *directory)
{
	for (unsigned int i = mounts->len; i-- > 0;) {
		const struct mount *mount = mounts->pdata[i];

		if ((mount->hierarchies & (HIERARCHY_CPU | HIERARCHY_UNIFIED)) &&
		    cgroup_path_within(directory, mount->point))
			return mount;
	}
	return NULL;
}

/* The directory of `cgroup` in a hierarchy, or NULL if no mount shows it. */
static char *locate(const GPtrArray *mounts, enum hierarchy hierarchy, const char *cgroup)
{
	for (unsigned int i = 0; i < mounts->len; i++) {
		const struct mount *mount = mounts->pdata[i];

		if (!(mount->hierarchies & hierarchy) || !cgroup_path_within(cgroup, mount->root))
			continue;

		const char *below = cgroup + strlen(mount->root);

		if (!cgroup_path_within(below + (*below == '/'), ".."))
			return g_build_filename(mount->point, below, NULL);
	}
	return NULL;
}

/* `directory` is at or below the mount's point. */
static struct cgroup_mounts from_mount(const GPtrArray *mounts, const struct mount *mount,
				       const char *directory)
{
	g_autofree char *cgroup =
		g_build_filename(mount->root, directory + strlen(mount->point), NULL);

	if (mount->hierarchies & HIERARCHY_UNIFIED)
		return (struct cgroup_mounts){ 2, g_strdup(directory), NULL, g_strdup(directory) };
	return (struct cgroup_mounts){
		.version = 1,
		.cpu = g_strdup(directory),
		.cpuacct = mount->hierarchies & HIERARCHY_CPUACCT ?
				   g_strdup(directory) :
				   locate(mounts, HIERARCHY_CPUACCT, cgroup),
		.pressure = locate(mounts, HIERARCHY_UNIFIED, cgroup),
	};
}

static bool has_file(const char *directory, const char *name)
{
	g_autofree char *path = g_build_filename(directory, name, NULL);

	return g_file_test(path, G_FILE_TEST_EXISTS);
}

static bool has_v1_files(const char *directory, int depth)
{
	g_autoptr(GDir) dir = g_dir_open(directory, 0, NULL);
	const char *name;

	if (!dir || has_file(directory, "cgroup.controllers"))
		return false;
	while ((name = g_dir_read_name(dir))) {
		g_autofree char *path = g_build_filename(directory, name, NULL);

		if (g_str_has_prefix(name, "cpu.cfs_") || g_str_has_prefix(name, "cpuacct.") ||
		    (depth > 0 && has_v1_files(path, depth - 1)))
			return true;
	}
	return false;
}

/* Handles a directory that is not in mountinfo, such as a copy of a hierarchy. */
static struct cgroup_mounts from_files(const char *directory)
{
	if (has_v1_files(directory, VERSION_SEARCH_DEPTH))
		return (struct cgroup_mounts){ 1, g_strdup(directory), g_strdup(directory), NULL };
	return (struct cgroup_mounts){ 2, g_strdup(directory), NULL, g_strdup(directory) };
}

/* In a namespace any cgroup can be called "/", but the true root has a different set of files. */
static bool is_below_host_root(const char *directory)
{
	return has_file(directory, "cgroup.events") ||
	       (has_file(directory, "notify_on_release") && !has_file(directory, "release_agent"));
}

int cgroup_mounts_find(const char *procfs, const char *cgroupfs_flag, struct cgroup_mounts **ret,
		       struct error *err)
{
	g_autofree char *mountinfo = g_build_filename(procfs, "self/mountinfo", NULL);
	g_autoptr(GPtrArray) mounts = read_mounts(mountinfo);
	g_autofree char *directory = realpath(*cgroupfs_flag ? cgroupfs_flag : "/", NULL);
	struct cgroup_mounts found;

	if (!directory)
		return error_set(err, -errno, "cannot open --path.cgroupfs %s: %m", cgroupfs_flag);

	const struct mount *around = mount_holding(mounts, directory);
	const struct mount *below = widest_mount(mounts, HIERARCHY_CPU, directory) ?:
					    widest_mount(mounts, HIERARCHY_UNIFIED, directory);

	if (around)
		found = from_mount(mounts, around, directory);
	else if (below)
		found = from_mount(mounts, below, below->point);
	else if (*cgroupfs_flag)
		found = from_files(directory);
	else
		return error_set(
			err, -EOPNOTSUPP,
			"found no cgroup hierarchy for the cpu controller in %s: mount the host's /sys/fs/cgroup, or name it with --path.cgroupfs",
			mountinfo);

	if (is_below_host_root(found.cpu))
		log_warn(
			"%s is not the host's root cgroup, as happens in a container or a cgroup namespace, so only the cgroups below it have series, named from there: to see the whole host, mount its /sys/fs/cgroup and use its cgroup namespace (--cgroupns=host)",
			found.cpu);
	*ret = g_memdup2(&found, sizeof(found));
	return 0;
}

void cgroup_mounts_free(struct cgroup_mounts *mounts)
{
	if (!mounts)
		return;
	g_free((char *)mounts->cpu);
	g_free((char *)mounts->cpuacct);
	g_free((char *)mounts->pressure);
	g_free(mounts);
}
