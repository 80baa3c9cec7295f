#include "tests/unit/unit.h"

#include <glib.h>

#include "exporter/base/clock.h"
#include "exporter/config/config.h"

/* `json` is the configuration file's content. */
static struct config *load(const char *json, const char *flags)
{
	g_autofree char *path = NULL;
	AUTO_CLOSE int fd = g_file_open_tmp(NULL, &path, NULL);
	g_autofree char *line = g_strdup_printf("--config.file %s %s", path, flags);
	g_auto(GStrv) arguments = g_strsplit(g_strchomp(line), " ", -1);
	struct config *config = NULL;
	struct error err = { "" };

	assert_true(g_file_set_contents(path, json, -1, NULL));
	config_load(arguments, &config, &err);
	unlink(path);
	assert_string_equal(err.message, "");
	return config;
}

static void assert_list(const struct config *config, const char *name, const char *expected)
{
	g_autofree char *joined = g_strjoinv(" ", (char **)config_list(config, name));

	assert_string_equal(joined, expected);
}

UNIT_TEST(defaults)
{
	AUTO(config_free) struct config *config = load("{}", "");

	assert_list(config, "web.listen-address", "127.0.0.1:19747");
	assert_list(config, "target.cgroup", "");
	assert_string_equal(config_text(config, "path.cgroupfs"), "");
	assert_int_equal(config_number(config, "profile.window"), 10 * NS_PER_SECOND);
	assert_int_equal(config_number(config, "storage.retention.size"), 1 << 30);
	assert_null(config_text(config, "nonesuch"));
}

UNIT_TEST(keys_are_nested_or_flat_in_a_file_from_windows)
{
	AUTO(config_free)
	struct config *config =
		load("\xef\xbb\xbf{\r\n"
		     "\"storage\": {\"path\": \"\", \"retention.time\": \"1h\"},\r\n"
		     "\"storage.retention\": {\"size\": \"2MB\"},\r\n"
		     "\"profile.frequency\": 99, \"web\": {},\r\n"
		     "\"target\": {\"comm\": \"a\", \"cgroup\": [\"/b\", \"/c\"]},\r\n"
		     "\"collector\": {\"pmu\": {\"events\": \"x\"}},\r\n"
		     "\"collector.pmu\": false}\r\n",
		     "");

	assert_string_equal(config_text(config, "storage.path"), "");
	assert_int_equal(config_number(config, "storage.retention.time"), 3600 * NS_PER_SECOND);
	assert_int_equal(config_number(config, "storage.retention.size"), 2 << 20);
	assert_int_equal(config_number(config, "profile.frequency"), 99);
	assert_list(config, "target.comm", "a");
	assert_list(config, "target.cgroup", "/b /c");
	assert_string_equal(config_text(config, "collector.pmu.events"), "x");
	assert_false(config_collector_enabled(config, "pmu", true));
}

UNIT_TEST(a_flag_replaces_the_files_value_or_list)
{
	AUTO(config_free)
	struct config *config = load(
		"{\"target.comm\": [\"a\"], \"log.level\": \"warn\", \"collector.cpu\": false}",
		"--target.comm b --target.comm=c --log.level debug --collector.cpu --no-collector.x");

	assert_list(config, "target.comm", "b c");
	assert_string_equal(config_text(config, "log.level"), "debug");
	assert_true(config_collector_enabled(config, "cpu", false));
	assert_false(config_collector_enabled(config, "x", true));
	assert_true(config_collector_enabled(config, "cgroup", true));
}

UNIT_TEST(values_are_normalised)
{
	AUTO(config_free)
	struct config *config = load(
		"{}",
		"--target.cgroup=a//b/./ --target.cgroup=// --target.comm=prometheus-node-exporter --web.external-url=https://h/p/");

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
