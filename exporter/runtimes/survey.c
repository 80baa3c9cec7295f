#include "exporter/runtimes/survey.h"

#include <fcntl.h>

#include "exporter/runtimes/procfs.h"
#include "exporter/runtimes/runtime.h"

/* Checks the cgroup of the cpu controller. If that is a v1 hierarchy, it is listed before v2. */
static bool is_target(const struct collector_host *host, int process_fd)
{
	g_autoptr(GString) text = procfs_read(process_fd, "cgroup");
	g_auto(GStrv) found =
		g_regex_split_simple("^(?:\\d+:(?:[^:\n]*,)?cpu(?:,[^:\n]*)?|0:):(.*)$", text->str,
				     G_REGEX_MULTILINE | G_REGEX_RAW, 0);

	return g_strv_length(found) > 1 && collector_cgroup_scope(host, found[1]) == CGROUP_TARGET;
}

static const struct runtime *runtime_by_library(int process_fd)
{
	g_autoptr(GString) maps = procfs_read(process_fd, "maps");

	for (const struct runtime *const *runtime = runtimes; *runtime; runtime++)
		if ((*runtime)->library && strstr(maps->str, (*runtime)->library))
			return *runtime;
	return NULL;
}

static const struct runtime *runtime_of(int process_fd)
{
	char path[PATH_MAX] = "";

	if (readlinkat(process_fd, "exe", path, sizeof(path) - 1) < 0)
		return NULL;

	g_autofree char *program = g_path_get_basename(path);

	*strchrnul(program, ' ') = '\0'; /* " (deleted)" */
	for (const struct runtime *const *runtime = runtimes; *runtime; runtime++)
		if ((*runtime)->programs && g_strv_contains((*runtime)->programs, program))
			return *runtime;
	return runtime_by_library(process_fd);
}

static GStrv read_options(int process_fd, const char *const *variables)
{
	g_autoptr(GString) words = procfs_read(process_fd, "cmdline");
	g_autoptr(GString) environment =
		variables ? procfs_read(process_fd, "environ") : g_string_new(NULL);

	for (size_t at = 0; at < words->len; at++)
		words->str[at] = words->str[at] ?: ' ';
	for (char *rest = environment->str, *next; rest < environment->str + environment->len;
	     rest = next) {
		next = rest + strlen(rest) + 1;

		const char *name = strsep(&rest, "=");

		if (rest && g_strv_contains(variables, name))
			g_string_append_printf(words, " %s", rest);
	}
	return g_strsplit_set(words->str, " \t\n", -1);
}

static bool has_jit_names(int process_fd)
{
	for (const struct runtime *const *runtime = runtimes; *runtime; runtime++)
		if ((*runtime)->has_jit_names && (*runtime)->has_jit_names(process_fd))
			return true;
	return false;
}

static void examine(const struct runtime *runtime, int process_fd, uint32_t pid,
		    survey_callback *callback)
{
	g_auto(GStrv) options = read_options(process_fd, runtime->option_variables);
	g_autofree char *name = g_strdup_printf("%s process %u", runtime->name, pid);
	struct jit_layout layout;
	struct error err;
	int r = runtimes_describe_process(process_fd, &layout, &err);

	if (r > 0 || r == -EAGAIN) {
		bool is_its_own = r > 0 && runtimes[layout.runtime_id - 1] == runtime;
		g_autofree char *summary =
			is_its_own && runtime->summarize ? runtime->summarize(&layout) : NULL;

		callback(name, true, summary ?: "");
		return;
	}

	g_autofree char *problem = runtime->advise(&(struct surveyed_process){
		.pid = pid,
		.options = (const char *const *)options,
		.has_jit_names = has_jit_names(process_fd),
	});
	g_autofree char *with_cause =
		problem && r < 0 ? g_strdup_printf("%s, so %s", err.message, problem) : NULL;

	callback(name, !problem, with_cause ?: problem ?: "");
}

void runtimes_survey(const struct collector_host *host, survey_callback *callback)
{
	const char *procfs = collector_flag(host, "path.procfs"), *name;
	g_autoptr(GDir) processes = g_dir_open(procfs, 0, NULL);
	guint64 pid;

	while (processes && (name = g_dir_read_name(processes))) {
		if (!g_ascii_string_to_unsigned(name, 10, 1, UINT32_MAX, &pid, NULL))
			continue;

		g_autofree char *path = g_build_filename(procfs, name, NULL);
		AUTO_CLOSE int fd = open(path, O_PATH | O_CLOEXEC);
		const struct runtime *runtime = is_target(host, fd) ? runtime_of(fd) : NULL;

		if (runtime)
			examine(runtime, fd, pid, callback);
	}
}
