#include "exporter/cgroups/targets.h"

#include <errno.h>
#include <glib.h>
#include <string.h>

#include "exporter/base/log.h"
#include "exporter/cgroups/label.h"
#include "exporter/cgroups/scope.h"

#define USUAL_MOUNT "^(?:/host)?/sys/fs/cgroup"
#define V1_HIERARCHY \
	"(?:/(?:cpu|cpuacct|cpu,cpuacct|cpuacct,cpu|cpuset|memory|pids|blkio|systemd|unified))?"

/* If `path` names a directory where cgroups are mounted, the cgroup's own path. Else NULL. */
static char *below_mount(const struct cgroup_mounts *mounts, const char *path)
{
	if (mounts && strcmp(mounts->cpu, "/") != 0 && cgroup_path_within(path, mounts->cpu))
		return g_strdup(path + strlen(mounts->cpu));

	const char *pattern = mounts && mounts->version == 1 ? USUAL_MOUNT V1_HIERARCHY "(?=/|$)" :
							       USUAL_MOUNT "(?=/|$)";
	g_auto(GStrv) parts = g_regex_split_simple(pattern, path, G_REGEX_RAW, 0);

	if (parts[0][0])
		return NULL;
	return g_strdup(parts[1] ?: "");
}

static int refuse_list(const char *flag, const char *label, struct error *err)
{
	g_auto(GStrv) paths = g_regex_split_simple("[ ,]*,[ ,]*| +(?=/)", label, 0, 0);
	g_autoptr(GString) spelling = g_string_new(NULL);

	for (char **path = paths; *path; path++)
		if (**path)
			g_string_append_printf(spelling, " --%s=%s", flag, *path);
	return error_set(err, -EINVAL, "--%s: \"%s\" is a list, and no cgroup: write%s", flag,
			 label, spelling->str);
}

static int refuse_pattern(const char *flag, const char *label, struct error *err)
{
	g_autofree char *stem = g_strndup(label, strcspn(label, "*?[{"));

	if (stem[1] && g_str_has_suffix(stem, "/"))
		stem[strlen(stem) - 1] = '\0';
	return error_set(
		err, -EINVAL,
		"--%s: \"%s\" is a pattern, and no cgroup: give whole names, such as %s%s, since a path covers all that is below it, and repeat the flag for more",
		flag, label, stem, g_str_equal(stem, "/kubepods") ? " or /kubepods.slice" : "");
}

/* `mounts` is NULL if there are none. */
static int check_cgroup(const struct cgroup_mounts *mounts, const char *flag, const char *path,
			struct error *err)
{
	g_autofree char *directory = mounts ? g_build_filename(mounts->cpu, path, NULL) : NULL;

	if (directory && g_file_test(directory, G_FILE_TEST_IS_DIR))
		return 0;

	g_autofree char *label = cgroup_label_from_text(path);
	g_autofree char *own = below_mount(mounts, label);

	if (own)
		return error_set(err, -EINVAL,
				 "--%s: \"%s\" includes the mount point: write --%s=%s", flag,
				 label, flag, *own ? own : "/");
	if (strpbrk(label, "*?[{"))
		return refuse_pattern(flag, label, err);
	if (strchr(label, ',') || strstr(label, " /"))
		return refuse_list(flag, label, err);
	if (mounts)
		log_warn(
			"--%s=%s matches no cgroup in %s yet; it applies once that cgroup is created",
			flag, label, mounts->cpu);
	return 0;
}

static GHashTable *read_process_names(const char *procfs)
{
	GHashTable *names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_autoptr(GDir) dir = g_dir_open(procfs, 0, NULL);

	for (const char *pid; dir && (pid = g_dir_read_name(dir));) {
		g_autofree char *file = g_build_filename(procfs, pid, "comm", NULL);
		char *name;
		gsize length;

		if (!g_ascii_isdigit(*pid) || !g_file_get_contents(file, &name, &length, NULL))
			continue;
		if (length)
			name[length - 1] = '\0';
		g_hash_table_add(names, name);
	}
	return names;
}

static void check_comms(const struct config *config, const char *flag)
{
	const char *const *name = config_list(config, flag);

	if (!*name)
		return;

	g_autoptr(GHashTable) running = read_process_names(config_text(config, "path.procfs"));

	for (; *name; name++)
		if (!g_hash_table_contains(running, *name))
			log_warn(
				"--%s=%s matches no process yet; it applies once one has that name, as ps -eo comm prints it%s",
				flag, *name, **name == '/' ? ", which is without a directory" : "");
}

static int check_cgroups(const struct config *config, const struct cgroup_mounts *mounts,
			 const char *flag, struct error *err)
{
	int r = 0;

	for (const char *const *path = config_list(config, flag); *path && r == 0; path++)
		r = check_cgroup(mounts, flag, *path, err);
	return r;
}

int targets_check(const struct config *config, const struct cgroup_mounts *mounts,
		  struct error *err)
{
	int r = check_cgroups(config, mounts, "target.cgroup", err) ?:
			check_cgroups(config, mounts, "target.exclude-cgroup", err);

	if (r < 0)
		return r;
	check_comms(config, "target.comm");
	check_comms(config, "target.exclude-comm");
	return 0;
}
