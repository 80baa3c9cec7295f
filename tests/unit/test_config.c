#include "tests/unit/unit.h"

#include <glib.h>

#include "exporter/base/clock.h"
#include "exporter/daemon/setup.h"

/* `json` is the configuration file's content. */
static struct setup load(const char *json, const char *flags)
{
	g_autofree char *path = NULL;
	AUTO_CLOSE int fd = g_file_open_tmp(NULL, &path, NULL);
	g_autofree char *line = g_strdup_printf("--config.file %s %s", path, flags);
	g_auto(GStrv) arguments = g_strsplit(g_strchomp(line), " ", -1);
	struct setup setup = { 0 };
	struct error err = { "" };

	assert_true(g_file_set_contents(path, json, -1, NULL));
	if (setup_parse_flags(&setup, arguments, &err) == 0) {
		/* The second parse must not need the file, which could be a pipe. */
		unlink(path);
		setup_load_collectors(&setup, &err);
	}
	assert_string_equal(err.message, "");
	return setup;
}

#define AUTO_SETUP __attribute__((cleanup(setup_clear)))

static bool is_enabled(const struct setup *setup, const char *name)
{
	for (guint i = 0; i < setup->catalog->len; i++) {
		const struct catalog_entry *entry =
			&g_array_index(setup->catalog, struct catalog_entry, i);

		if (g_str_equal(entry->collector->name, name))
			return entry->enabled;
	}
	fail_msg("there is no collector %s", name);
	return false;
}

static void assert_list(const struct config *config, const char *name, const char *expected)
{
	g_autofree char *joined = g_strjoinv(" ", (char **)config_list(config, name));

	assert_string_equal(joined, expected);
}

UNIT_TEST(defaults)
{
	AUTO_SETUP struct setup setup = load("{}", "");
	const struct config *config = setup.config;

	assert_list(config, "web.listen-address", "127.0.0.1:19747");
	assert_list(config, "target.cgroup", "");
	assert_string_equal(config_text(config, "path.cgroupfs"), "");
	assert_int_equal(config_number(config, "profile.window"), 10 * NS_PER_SECOND);
	assert_int_equal(config_number(config, "storage.retention.size"), 1 << 30);
	assert_null(config_text(config, "nonesuch"));
}

UNIT_TEST(keys_are_nested_or_flat_in_a_file_from_windows)
{
	AUTO_SETUP struct setup setup =
		load("\xef\xbb\xbf{\r\n"
		     "\"storage\": {\"path\": \"\", \"retention.time\": \"1h\"},\r\n"
		     "\"storage.retention\": {\"size\": \"2MB\"},\r\n"
		     "\"profile.frequency\": 99, \"web\": {},\r\n"
		     "\"target\": {\"comm\": \"a\", \"cgroup\": [\"/b\", \"/c\"]},\r\n"
		     "\"collector\": {\"pmu\": {\"events\": \"x\"}},\r\n"
		     "\"collector.pmu\": false}\r\n",
		     "");
	const struct config *config = setup.config;

	assert_string_equal(config_text(config, "storage.path"), "");
	assert_int_equal(config_number(config, "storage.retention.time"), 3600 * NS_PER_SECOND);
	assert_int_equal(config_number(config, "storage.retention.size"), 2 << 20);
	assert_int_equal(config_number(config, "profile.frequency"), 99);
	assert_list(config, "target.comm", "a");
	assert_list(config, "target.cgroup", "/b /c");
	assert_string_equal(config_text(config, "collector.pmu.events"), "x");
	assert_false(is_enabled(&setup, "pmu"));
}

UNIT_TEST(a_flag_replaces_the_files_value_or_list)
{
	AUTO_SETUP struct setup setup = load(
		"{\"target.comm\": [\"a\"], \"log.level\": \"warn\", \"collector.cpu\": false}",
		"--target.comm b --target.comm=c --log.level debug --collector.cpu --no-collector.pmu");
	const struct config *config = setup.config;

	assert_list(config, "target.comm", "b c");
	assert_string_equal(config_text(config, "log.level"), "debug");
	assert_true(is_enabled(&setup, "cpu"));
	assert_false(is_enabled(&setup, "pmu"));
	assert_true(is_enabled(&setup, "cgroup"));
}

UNIT_TEST(values_are_normalised)
{
	AUTO_SETUP struct setup setup = load(
		"{}",
		"--target.cgroup=a//b/./ --target.cgroup=// --target.comm=prometheus-node-exporter --web.external-url=https://h/p/");
	const struct config *config = setup.config;

	assert_list(config, "target.cgroup", "/a/b /");
	assert_list(config, "target.comm", "prometheus-node");
	assert_string_equal(config_text(config, "web.external-url"), "https://h/p");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(defaults),
		cmocka_unit_test(keys_are_nested_or_flat_in_a_file_from_windows),
		cmocka_unit_test(a_flag_replaces_the_files_value_or_list),
		cmocka_unit_test(values_are_normalised),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
