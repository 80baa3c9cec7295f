/* What the kernel's files hold. A form feed in the input parts one file from the next. */
#include <bpf/bpf.h>
#include <errno.h>
#include <math.h>

#include "exporter/cgroups/identity.h"
#include "exporter/cgroups/label.h"
#include "exporter/cgroups/mounts.h"
#include "exporter/cgroups/scope.h"
#include "exporter/daemon/setup.h"
#include "exporter/metrics/snapshot.h"
#include "exporter/sources/host/host_times.h"
#include "exporter/sources/pmu/topology.h"
#include "exporter/symbolize/kallsyms.h"
#include "exporter/symbolize/loaded_code.h"
#include "tests/fuzz/fuzz.h"

extern const struct collector cgroup_collector, cpu_collector;

static void write_next(const char *name, char **rest)
{
	const char *content = strsep(rest, "\f") ?: "";

	scratch_write(name, content, strlen(content));
}

FUZZ(host_times)
{
	g_autoptr(GArray) readings = g_array_new(false, false, sizeof(struct host_reading));

	host_times_parse_stat(input.text, 10000000, readings);
	host_times_parse_pressure(input.text, HOST_IO_PRESSURE, readings);
	for (guint i = 0; i < readings->len; i++)
		g_assert_cmpuint(g_array_index(readings, struct host_reading, i).core, <,
				 HOST_MAX_CORES);
}

/* An @ stands for the directory that --path.cgroupfs names. */
FUZZ(mountinfo)
{
	g_autoptr(GString) text = g_string_new(input.text);
	AUTO(cgroup_mounts_free) struct cgroup_mounts *mounts = NULL;
	const char *directory = scratch_directory();
	struct error err;

	g_string_replace(text, "@", directory, 0);
	scratch_write("self/mountinfo", text->str, text->len);
	g_assert_cmpint(cgroup_mounts_find(directory, directory, &mounts, &err), ==, 0);
	g_assert_true(cgroup_path_within(mounts->cpu, directory));
	g_assert_true(mounts->version == 1 || (mounts->version == 2 && !mounts->cpuacct &&
					       g_str_equal(mounts->pressure, mounts->cpu)));
}

static bool is_made_of(const char *text, const char *characters, size_t length)
{
	return strlen(text) == length && strspn(text, characters) == length;
}

/* Ids have their forms, and a cgroup below has the same ones. */
FUZZ(cgroup_path)
{
	g_autofree char *below = g_strconcat(input.text, "/child", NULL);
	struct cgroup_identity id, child;

	cgroup_identity_parse(input.text, &id);
	g_assert_true(!*id.container_id || is_made_of(id.container_id, "0123456789abcdef", 64));
	g_assert_true(!*id.pod_uid || is_made_of(id.pod_uid, "0123456789abcdef-", 36) ||
		      is_made_of(id.pod_uid, "0123456789abcdef-", 32));
	g_assert_true(strstr(input.text, id.unit) && !strchr(id.unit, '/'));
	g_assert_true(g_str_equal(id.level, "other") ||
		      (g_str_equal(id.level, "unit") && *id.unit) ||
		      (g_str_equal(id.level, "pod") && *id.pod_uid) ||
		      (g_str_equal(id.level, "container") && *id.container_id));

	cgroup_identity_parse(below, &child);
	g_assert_cmpstr(child.level, ==, "other");
	g_assert_cmpstr(child.unit, ==, id.unit);
	g_assert_cmpstr(child.pod_uid, ==, id.pod_uid);
	g_assert_cmpstr(child.container_id, ==, id.container_id);
}

/* A label is UTF-8, and leads back to its path unless that was cut. */
FUZZ(cgroup_label)
{
	g_autofree char *path = g_strconcat("/", input.text, NULL);
	g_autofree char *label = cgroup_label(path, 7);
	g_autofree char *back = cgroup_label_to_path(label);
	g_autofree char *again = cgroup_label_from_text(label);

	g_assert_true(g_utf8_validate(label, -1, NULL));
	g_assert_cmpstr(again, ==, label);
	if (g_str_equal(back, path))
		return;
	g_assert_true(g_str_has_suffix(back, "/[cgroup 7]"));
	g_assert_true(strncmp(path, back, strlen(back) - strlen("[cgroup 7]")) == 0);
}

/* A collector whose procfs and cgroups are the scratch directory. */
struct fixture {
	const struct collector *collector;
	struct setup setup;
	void *state;
};

static struct fixture fixture_open(const struct collector *collector)
{
	char *directory = (char *)scratch_directory();
	char *flags[] = { "--path.procfs", directory, "--path.cgroupfs", directory, NULL };
	struct fixture fixture = { .collector = collector };
	struct error err;

	g_assert_cmpint(setup_parse_flags(&fixture.setup, flags, &err), ==, 0);
	g_assert_cmpint(setup_load_collectors(&fixture.setup, &err), ==, 0);
	fixture.setup.host = host_new(fixture.setup.config);
	g_assert_cmpint(collector->open(fixture.setup.host, &fixture.state, &err), ==, 0);
	return fixture;
}

static void check_series(void *key, G_GNUC_UNUSED void *value, G_GNUC_UNUSED void *context)
{
	const struct series *series = key;

	g_assert_true(isfinite(series->value) && series->value >= 0);
	g_assert_true(series->value <= 1 || !g_str_has_suffix(series->key.family->name, "_ratio"));
}

static void fixture_scrape_and_close(struct fixture *fixture)
{
	struct metric_sink *sink = sink_new(fixture->collector->families, SNAPSHOT_SCRAPE);
	struct error err = {};

	refused(fixture->collector->collect(fixture->state, sink, &err), &err);

	AUTO(snapshot_unref) struct snapshot *snapshot = sink_finish(sink, &err);

	g_hash_table_foreach(snapshot->index, check_series, NULL);
	fixture->collector->close(fixture->state);
	setup_clear(&fixture->setup);
}

/* The same files are read as those of each version. */
FUZZ(cgroup_files)
{
	const char *names[] = { "cpu.stat",	 "cpu.max",	     "cpu.pressure",
				"cpuacct.usage", "cpu.cfs_quota_us", "cpu.cfs_period_us" };
	const char *types[] = { "cgroup", "cgroup2" };

	for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
		write_next(names[i], &input.text);
	for (size_t i = 0; i < G_N_ELEMENTS(types); i++) {
		g_autofree char *mount =
			g_strdup_printf("1 1 0:1 / / rw - %s none cpu,cpuacct", types[i]);

		scratch_write("self/mountinfo", mount, strlen(mount));

		struct fixture fixture = fixture_open(&cgroup_collector);

		fixture_scrape_and_close(&fixture);
	}
}

/* The file at the start of a window, and at its end. */
FUZZ(proc_stat)
{
	write_next("stat", &input.text);

	struct fixture fixture = fixture_open(&cpu_collector);

	write_next("stat", &input.text);
	cpu_collector.end_window(fixture.state);
	fixture_scrape_and_close(&fixture);
}

/* A symbol that is found holds the address, and is also the one that is found at its start. */
static void check_symbol(struct kallsyms *symbols, uint64_t address)
{
	struct kallsym symbol, again;

	if (!kallsyms_find_address(symbols, address, &symbol))
		return;

	g_autofree char *name = g_strdup(symbol.name);

	g_assert_true(symbol.start <= address && address < symbol.end);
	g_assert_true(kallsyms_find_address(symbols, symbol.start, &again) &&
		      again.start == symbol.start);
	if (kallsyms_in_vmlinux(symbols, symbol.start))
		g_assert_true(kallsyms_find_name(symbols, name, &again) &&
			      g_str_equal(again.name, name));
}

FUZZ(kallsyms)
{
	struct kallsyms *symbols =
		kallsyms_read(scratch_write("kallsyms", input.bytes, input.size));

	for (const char *line; (line = strsep(&input.text, "\n"));)
		check_symbol(symbols, g_ascii_strtoull(line, NULL, 16) + 1);
	kallsyms_free(symbols);
}

typeof(bpf_prog_get_next_id) __wrap_bpf_prog_get_next_id;

/* The host's own programs would make each run different. */
int __wrap_bpf_prog_get_next_id(G_GNUC_UNUSED uint32_t id, G_GNUC_UNUSED uint32_t *ret_next)
{
	return -ENOENT;
}

/* Modules come in order, none has a hidden address, and one that is found holds the address. */
FUZZ(modules)
{
	scratch_write("modules", input.bytes, input.size);

	g_autoptr(GArray) list = loaded_code_list(scratch_directory());

	for (guint i = 0; i < list->len; i++) {
		const struct loaded_code *code = &g_array_index(list, struct loaded_code, i);
		const struct loaded_code *found = loaded_code_at(list, code->end - 1);

		g_assert_cmpuint(code->start, >=, i ? code[-1].start : 1);
		g_assert_true(!found || (found->start < code->end && code->end <= found->end) ||
			      !code->end);
		g_assert_true(list->len > 1 || code->end <= code->start || found == code);
	}
}

static GArray *read_cpus(const char *list)
{
	GArray *online = g_array_new(false, false, sizeof(bool));
	struct error err = {};

	scratch_write("devices/system/cpu/online", list, strlen(list));
	g_assert_true(refused(topology_online_cpus(scratch_directory(), online, &err), &err) ==
		      !online->len);
	return online;
}

/* The CPUs read back when they are listed one by one. */
FUZZ(cpu_list)
{
	g_autoptr(GArray) online = read_cpus(input.text);
	g_autoptr(GString) list = g_string_new(NULL);
	guint count = 0;

	for (guint cpu = 0; cpu < MIN(online->len, 256); cpu++) {
		if (g_array_index(online, bool, cpu)) {
			g_string_append_printf(list, "%u,", cpu);
			count = cpu + 1;
		}
	}

	g_autoptr(GArray) again = read_cpus(list->str);

	g_assert_cmpmem(again->data, again->len, online->data, count);
}
