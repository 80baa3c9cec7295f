/*
 * Each cgroup's CPU use, throttling, limit and pressure, from its files. Cgroups vanish at any
 * moment and kernels differ in what they offer, so what cannot be read is quietly left out.
 */
#include <cpulens/collector.h>

#include <errno.h>
#include <glib.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define FILE_BYTES 2048
#define BUSY_CORES 0.05

enum family {
	/* The counters of cpu.stat. All but the first belong to the quota. */
	FAMILY_USAGE,
	FAMILY_PERIODS,
	FAMILY_THROTTLED_PERIODS,
	FAMILY_THROTTLED_SECONDS,
	FAMILY_BURSTS,
	FAMILY_BURST_SECONDS,

	FAMILY_LIMIT,
	FAMILY_PRESSURE,
	FAMILY_INFO,
	FAMILY_OMITTED,
};

#define STAT_COUNT (FAMILY_BURST_SECONDS + 1)

static const struct metric_family cgroup_families[] = {
	[FAMILY_USAGE] = {
		.name = "cpulens_cgroup_cpu_usage_seconds_total",
		.type = METRIC_COUNTER,
		.help = "CPU seconds used by the cgroup and its descendants.",
		.labels = { "cgroup" },
		.linked = true,
	},
	[FAMILY_PERIODS] = {
		.name = "cpulens_cgroup_cpu_periods_total",
		.type = METRIC_COUNTER,
		.help = "Periods of the cgroup's own quota in which it had something to run.",
		.labels = { "cgroup" },
	},
	[FAMILY_THROTTLED_PERIODS] = {
		.name = "cpulens_cgroup_cpu_throttled_periods_total",
		.type = METRIC_COUNTER,
		.help = "Periods in which the cgroup used up its own quota.",
		.labels = { "cgroup" },
		.linked = true,
	},
	[FAMILY_THROTTLED_SECONDS] = {
		.name = "cpulens_cgroup_cpu_throttled_seconds_total",
		.type = METRIC_COUNTER,
		.help = "Seconds for which the cgroup's own quota held it back, summed over CPUs.",
		.labels = { "cgroup" },
		.linked = true,
	},
	[FAMILY_BURSTS] = {
		.name = "cpulens_cgroup_cpu_bursts_total",
		.type = METRIC_COUNTER,
		.help = "Periods in which the cgroup ran beyond its quota on saved time.",
		.labels = { "cgroup" },
	},
	[FAMILY_BURST_SECONDS] = {
		.name = "cpulens_cgroup_cpu_burst_seconds_total",
		.type = METRIC_COUNTER,
		.help = "CPU seconds that the cgroup used beyond its quota in bursts.",
		.labels = { "cgroup" },
	},
	[FAMILY_LIMIT] = {
		.name = "cpulens_cgroup_cpu_limit_cores",
		.type = METRIC_GAUGE,
		.help = "The tightest CPU quota of the cgroup and its ancestors.",
		.labels = { "cgroup" },
	},
	[FAMILY_PRESSURE] = {
		.name = "cpulens_cgroup_pressure_seconds_total",
		.type = METRIC_COUNTER,
		.help = "Seconds in which some, or all (full), of the cgroup's busy tasks were stalled on a resource.",
		.labels = { "cgroup", "resource", "kind" },
	},
	[FAMILY_INFO] = {
		.name = "cpulens_cgroup_info",
		.type = METRIC_GAUGE,
		.help = "Always 1. The unit, container and pod that the cgroup belongs to.",
		.labels = { "cgroup", "level", "unit", "container_id", "pod_uid", "namespace", "pod", "container" },
	},
	[FAMILY_OMITTED] = {
		.name = "cpulens_omitted_cgroups",
		.type = METRIC_GAUGE,
		.help = "Cgroups beyond --collector.cgroup.max, which have no series of their own.",
	},
	{ 0 },
};

/* The keys of cpu.stat: version 2 counts microseconds, and version 1 nanoseconds. */
static const struct {
	const char *key;
	enum family family;
	double per_unit;
} stat_keys[] = {
	{ "usage_usec", FAMILY_USAGE, 1e6 },
	{ "nr_periods", FAMILY_PERIODS, 1 },
	{ "nr_throttled", FAMILY_THROTTLED_PERIODS, 1 },
	{ "throttled_usec", FAMILY_THROTTLED_SECONDS, 1e6 },
	{ "throttled_time", FAMILY_THROTTLED_SECONDS, 1e9 },
	{ "nr_bursts", FAMILY_BURSTS, 1 },
	{ "burst_usec", FAMILY_BURST_SECONDS, 1e6 },
	{ "burst_time", FAMILY_BURST_SECONDS, 1e9 },
};

/* The growth per second from which a counter deserves an exemplar; 0 for those without a link. */
static const double busy_rates[STAT_COUNT] = {
	[FAMILY_USAGE] = BUSY_CORES,
	[FAMILY_THROTTLED_PERIODS] = 0.05,
	[FAMILY_THROTTLED_SECONDS] = 0.001,
};

struct cgroup_state {
	const struct collector_host *host;
	const struct cgroup_mounts *mounts;
};

struct limits {
	bool known;
	bool has_quota; /* of its own */
	double cores;	/* the tightest of its own and its ancestors', or NAN */
};

/* One pass over the cgroups. */
struct scan {
	struct metric_sink *sink;
	int version;
	struct cgroup_list *list;
	struct limits *limits; /* by the cgroups' indexes */
};

/* Returns false if the file is missing or empty. */
static bool read_file(const struct scan *scan, const struct listed_cgroup *cgroup,
		      enum cgroup_hierarchy hierarchy, const char *file,
		      char text[static FILE_BYTES])
{
	int fd = collector_cgroup_open(scan->list, cgroup, hierarchy, file);

	if (fd < 0)
		return false;

	ssize_t length = read(fd, text, FILE_BYTES - 1);

	close(fd);
	text[MAX(length, 0)] = '\0';
	return length > 0;
}

static bool still_exists(const struct scan *scan, const struct listed_cgroup *cgroup)
{
	int fd = collector_cgroup_open(scan->list, cgroup, CGROUP_HIERARCHY_CPU, ".");

	if (fd >= 0)
		close(fd);
	return fd >= 0 || fd == -EACCES;
}

/* NAN for anything but a count, which includes the "max" and "-1" that mean no quota. */
static double parse_count(const char *text)
{
	return text && g_ascii_isdigit(*text) ? (double)strtoull(text, NULL, 10) : NAN;
}

static double read_count(const struct scan *scan, const struct listed_cgroup *cgroup,
			 enum cgroup_hierarchy hierarchy, const char *name)
{
	char text[FILE_BYTES];

	return read_file(scan, cgroup, hierarchy, name, text) ? parse_count(text) : NAN;
}

static double read_quota_cores(const struct scan *scan, const struct listed_cgroup *cgroup)
{
	char text[FILE_BYTES], *period = text;

	if (scan->version == 1) {
		double quota_us =
			read_count(scan, cgroup, CGROUP_HIERARCHY_CPU, "cpu.cfs_quota_us");

		if (isnan(quota_us))
			return NAN;
		return quota_us /
		       read_count(scan, cgroup, CGROUP_HIERARCHY_CPU, "cpu.cfs_period_us");
	}
	if (!read_file(scan, cgroup, CGROUP_HIERARCHY_CPU, "cpu.max", text))
		return NAN;
	strsep(&period, " ");
	return parse_count(text) / parse_count(period);
}

static const struct limits *read_limits(const struct scan *scan, const struct listed_cgroup *cgroup)
{
	struct limits *limits = &scan->limits[cgroup->index];

	if (limits->known)
		return limits;

	double inherited_cores = cgroup->parent ? read_limits(scan, cgroup->parent)->cores : NAN;
	double quota_cores = read_quota_cores(scan, cgroup);

	limits->known = true;
	limits->has_quota = isfinite(quota_cores);
	limits->cores = fmin(quota_cores, inherited_cores);
	return limits;
}

/* What is missing becomes NAN. Returns false if the cgroup is gone. */
static bool read_stat(const struct scan *scan, const struct listed_cgroup *cgroup,
		      double values[static STAT_COUNT])
{
	char text[FILE_BYTES];

	for (enum family family = 0; family < STAT_COUNT; family++)
		values[family] = NAN;
	values[FAMILY_USAGE] =
		read_count(scan, cgroup, CGROUP_HIERARCHY_CPUACCT, "cpuacct.usage") / 1e9;
	if (!read_file(scan, cgroup, CGROUP_HIERARCHY_CPU, "cpu.stat", text))
		return still_exists(scan, cgroup);

	for (char *rest = text; rest;) {
		char *value = strsep(&rest, "\n");
		const char *key = strsep(&value, " ");

		for (size_t i = 0; i < G_N_ELEMENTS(stat_keys); i++)
			if (strcmp(key, stat_keys[i].key) == 0)
				values[stat_keys[i].family] =
					parse_count(value) / stat_keys[i].per_unit;
	}
	return true;
}

static void add_stat(const struct scan *scan, const struct listed_cgroup *cgroup,
		     const double values[static STAT_COUNT])
{
	/* Most cgroups never have a quota, and its five counters would be zero for all of them. */
	bool quota_matters = scan->limits[cgroup->index].has_quota;

	for (enum family family = FAMILY_PERIODS; family < STAT_COUNT; family++)
		quota_matters |= values[family] > 0;

	for (enum family family = 0; family < (quota_matters ? STAT_COUNT : FAMILY_PERIODS);
	     family++) {
		const struct profile_link link = {
			.type = "cpu",
			.cgroup = cgroup->label,
			.busy_rate = busy_rates[family],
			.stall = family != FAMILY_USAGE,
		};

		if (isnan(values[family]))
			continue;
		if (cgroup_families[family].linked)
			metric_add_linked(scan->sink, family, METRIC_LABELS(cgroup->label),
					  values[family], &link);
		else
			metric_add(scan->sink, family, METRIC_LABELS(cgroup->label),
				   values[family]);
	}
}

/* Its lines are like "some avg10=0.00 avg60=0.00 avg300=0.00 total=12345", in microseconds. */
static void add_pressure(const struct scan *scan, const struct listed_cgroup *cgroup,
			 const char *resource, const char *file)
{
	char text[FILE_BYTES];

	if (!read_file(scan, cgroup, CGROUP_HIERARCHY_PRESSURE, file, text))
		return;

	for (char *rest = text; rest;) {
		char *fields = strsep(&rest, "\n");
		const char *kind = strsep(&fields, " ");
		const char *total = fields ? strstr(fields, "total=") : NULL;
		double seconds = total ? parse_count(total + strlen("total=")) / 1e6 : NAN;
		bool full = strcmp(kind, "full") == 0;

		if (isnan(seconds) || (!full && strcmp(kind, "some") != 0))
			continue;
		/* For the host as a whole this is undefined, and the kernel prints zero. */
		if (!cgroup->parent && full && strcmp(resource, "cpu") == 0 && seconds == 0)
			continue;
		metric_add(scan->sink, FAMILY_PRESSURE,
			   METRIC_LABELS(cgroup->label, resource, kind), seconds);
	}
}

static void add_info(const struct scan *scan, const struct listed_cgroup *cgroup)
{
	const struct cgroup_identity *id = collector_cgroup_identity(scan->list, cgroup);

	metric_add(scan->sink, FAMILY_INFO,
		   METRIC_LABELS(cgroup->label, id->level, id->unit, id->container_id, id->pod_uid,
				 id->pod_namespace, id->pod, id->container),
		   1);
}

static void add_cgroup(const struct scan *scan, const struct listed_cgroup *cgroup)
{
	double values[STAT_COUNT];

	if (!read_stat(scan, cgroup, values))
		return;
	if (metric_wanted(scan->sink, FAMILY_LIMIT)) {
		double cores = read_limits(scan, cgroup)->cores;

		if (isfinite(cores))
			metric_add(scan->sink, FAMILY_LIMIT, METRIC_LABELS(cgroup->label), cores);
	}
	add_stat(scan, cgroup, values);
	if (metric_wanted(scan->sink, FAMILY_PRESSURE)) {
		add_pressure(scan, cgroup, "cpu", "cpu.pressure");
		add_pressure(scan, cgroup, "memory", "memory.pressure");
		add_pressure(scan, cgroup, "io", "io.pressure");
	}
	if (metric_wanted(scan->sink, FAMILY_INFO))
		add_info(scan, cgroup);
}

static int cgroup_collect(void *data, struct metric_sink *sink, struct error *err)
{
	struct cgroup_state *state = data;
	struct scan scan = { .sink = sink, .version = state->mounts->version };
	int r = collector_cgroup_list(state->host, &scan.list, err);

	if (r < 0)
		return r;
	scan.limits = g_new0(struct limits, scan.list->n_entries);
	for (unsigned int i = 0; i < scan.list->n_entries; i++)
		if (scan.list->entries[i]->selected)
			add_cgroup(&scan, scan.list->entries[i]);
	metric_add(sink, FAMILY_OMITTED, NULL, scan.list->n_omitted);
	g_free(scan.limits);
	collector_cgroup_list_free(scan.list);
	return 0;
}

static void cgroup_diagnose(void *data, struct collector_report *report)
{
	const struct cgroup_mounts *mounts = ((struct cgroup_state *)data)->mounts;
	g_autofree char *psi =
		mounts->pressure ? g_build_filename(mounts->pressure, "cpu.pressure", NULL) : NULL;
	g_autofree char *text = NULL;

	collector_report_add(report, "cgroup usage",
			     mounts->version == 2 || mounts->cpuacct ?
				     NULL :
				     "the cpuacct controller is not mounted: mount it beside cpu");
	collector_report_add(
		report, "cgroup pressure",
		psi && g_file_get_contents(psi, &text, NULL, NULL) ?
			NULL :
			"there is no cpu.pressure to read: mount cgroup v2, and boot with psi=1");
}

static int cgroup_open(const struct collector_host *host, void **ret_state, struct error *err)
{
	struct cgroup_state state = { .host = host };
	int r = collector_cgroup_mounts(host, &state.mounts, err);

	if (r < 0)
		return r;
	*ret_state = g_memdup2(&state, sizeof(state));
	return 0;
}

/* The host applies this limit to every collector, even while this one is off. */
static const struct collector_flag cgroup_flags[] = {
	{
		.name = "max",
		.type = FLAG_COUNT,
		.default_value = "1024",
		.min = "1",
		.max = "100000",
		.help = "How many cgroups have series of their own. Waits in the rest count under the cgroup [overflow].",
	},
	{ 0 },
};

const struct collector cgroup_collector = {
	.abi = COLLECTOR_ABI,
	.name = "cgroup",
	.help = "each cgroup's CPU use, throttling, limit and pressure",
	.families = cgroup_families,
	.flags = cgroup_flags,
	.open = cgroup_open,
	.collect = cgroup_collect,
	.diagnose = cgroup_diagnose,
	.close = g_free,
};
