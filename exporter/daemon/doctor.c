#include "exporter/daemon/doctor.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>

#include "exporter/base/clock.h"
#include "exporter/daemon/sources.h"
#include "exporter/metrics/report.h"
#include "exporter/metrics/runner.h"
#include "exporter/runtimes/survey.h"
#include "exporter/web/access.h"
#include "exporter/web/file_set.h"
#include "exporter/web/settings.h"

static void add_line(GString *lines, const char *verdict, const char *feature, const char *detail)
{
	g_string_append_printf(lines, "%-13s%s%s%s\n", verdict, feature, *detail ? ": " : "",
			       detail);
}

static void print_line(const char *verdict, const char *feature, const char *detail)
{
	g_autoptr(GString) line = g_string_new(NULL);

	add_line(line, verdict, feature, detail);
	fputs(line->str, stdout);
}

static void add_finding(void *lines, const char *feature, const char *problem)
{
	g_autofree char *indented = g_strconcat("  ", feature, NULL);

	add_line(lines, problem ? "not working" : "working", indented, problem ?: "");
}

struct doctor {
	const struct setup *setup;
	int64_t timeout_ns;
	bool failed;
	bool stuck; /* a collector's thread is still running */
};

static void print_outcome(const struct outcome *outcome, const char *feature)
{
	if (*outcome->problem.message) {
		print_line("not working", feature, outcome->problem.message);
		return;
	}

	g_autofree char *count =
		g_strdup_printf("%u series", g_hash_table_size(outcome->snapshot->index));

	print_line("working", feature, count);
}

static void examine_collector(struct doctor *doctor, const struct catalog_entry *entry)
{
	const char *name = entry->collector->name;
	g_autofree char *feature = g_strconcat("collector ", name, NULL);

	if (!entry->enabled) {
		g_autofree char *remedy = g_strconcat("turn it on with --collector.", name, NULL);

		print_line("off", feature, remedy);
		return;
	}

	struct collector_report *report = g_new(struct collector_report, 1);
	struct runner_options options = { entry->collector, doctor->setup->host, report,
					  entry->opener };
	struct outcome outcome;
	GString *lines = g_string_new(NULL);

	*report = (struct collector_report){ add_finding, lines };

	struct runner *runner = runner_open(&options, entry->open_timeout_ns);

	runner_await(runner, runner_request(runner), clock_monotonic_ns(), doctor->timeout_ns,
		     &outcome);
	print_outcome(&outcome, feature);
	snapshot_unref(outcome.snapshot);
	doctor->failed |= !outcome.success;
	if (!runner_close(runner, doctor->timeout_ns)) {
		doctor->stuck = true;
		return;
	}
	fputs(lines->str, stdout);
	g_string_free(lines, TRUE);
	g_free(report);
}

/* Returns 0 if `path` is a writable directory or could be made one. Changes nothing. */
static int check_writable(const char *path)
{
	g_autofree char *parent = g_path_get_dirname(path);
	g_autofree char *directory = g_strconcat(path, "/", NULL);

	if (faccessat(AT_FDCWD, directory, W_OK | X_OK, AT_EACCESS) == 0)
		return 0;
	return errno == ENOENT && !g_str_equal(parent, path) ? check_writable(parent) : -errno;
}

static void examine_storage(const char *path)
{
	const char *feature = "history on disk";

	if (!*path) {
		print_line("off", feature, "turn it on with --storage.path");
		return;
	}

	int r = check_writable(path);
	g_autofree char *detail =
		r < 0 ? g_strdup_printf(
				"cannot write to %s (%s): give this user that directory, or choose another with --storage.path",
				path, g_strerror(-r)) :
			g_strdup_printf("%s is writable", path);

	print_line(r < 0 ? "not working" : "working", feature, detail);
}

static void examine_access(const struct config *config)
{
	const char *feature = "access to profiles";
	g_autoptr(GHashTable) files = file_set_new();
	AUTO(web_settings_unref) struct web_settings *settings = NULL;
	struct error err;

	if (web_settings_load(config_text(config, "web.config.file"), files, &settings, &err) < 0 ||
	    access_check_groups(config, &err) < 0) {
		print_line("not working", feature, err.message);
		return;
	}

	g_autofree char *readers = access_describe(config, web_settings_authenticate(settings));

	print_line("working", feature, readers);
}

static void print_process(const char *process, bool works, const char *detail)
{
	print_line(works ? "working" : "not working", process, detail);
}

static bool takes_stacks(const GArray *catalog)
{
	for (guint i = 0; i < catalog->len; i++) {
		const struct catalog_entry *entry =
			&g_array_index(catalog, struct catalog_entry, i);

		if (entry->enabled && g_str_equal(entry->collector->name, "profiler"))
			return true;
	}
	return false;
}

int doctor_main(struct setup *setup)
{
	struct doctor doctor = {
		.setup = setup,
		.timeout_ns = config_number(setup->config, "collector.timeout"),
	};
	struct source_set *sources = daemon_sources_new(setup);

	setvbuf(stdout, NULL, _IOLBF, 0);
	examine_access(setup->config);
	for (guint i = 0; i < setup->catalog->len; i++)
		examine_collector(&doctor, &g_array_index(setup->catalog, struct catalog_entry, i));
	if (takes_stacks(setup->catalog))
		runtimes_survey(setup->host, print_process);
	examine_storage(config_text(setup->config, "storage.path"));

	if (doctor.stuck)
		_exit(EXIT_FAILURE);
	source_set_free(sources);
	return doctor.failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
