/* How long each cgroup's threads waited, and why. The counting is done in the kernel. */
#include <errno.h>

#include "collectors/offcpu/scheduler.h"
#include "exporter/base/clock.h"
#include "exporter/profile/reason.h"
#include "exporter/profile/stack.h"

/* NOLINTBEGIN(misc-redundant-expression) */
_Static_assert(WAIT_BUCKETS == METRIC_HISTOGRAM_BUCKETS &&
		       WAIT_MIN_EXPONENT == METRIC_HISTOGRAM_MIN_EXPONENT,
	       "the probes count straight into the exposition's buckets");
/* NOLINTEND(misc-redundant-expression) */

#define OVERFLOW_LABEL "[overflow]"

/* Threads' worth of waiting from which a series is worth an exemplar. */
#define BUSY_RATE 0.05

enum {
	TOTAL,
	HISTOGRAM,
	HELD,
};

static const struct metric_family offcpu_families[] = {
	[TOTAL] = {
		.name = "cpulens_cgroup_offcpu_seconds_total",
		.type = METRIC_COUNTER,
		.help = "Time that the cgroup's own threads spent off the CPU, including waits still in progress.",
		.labels = { "cgroup", "reason" },
		.linked = true,
	},
	[HISTOGRAM] = {
		.name = "cpulens_offcpu_seconds",
		.type = METRIC_HISTOGRAM,
		.help = "Lengths of the waits that have ended. A sleep counts twice: blocked, then runnable.",
		.labels = { "cgroup", "reason" },
		.linked = true,
	},
	[HELD] = {
		.name = "cpulens_cgroup_runqueue_seconds_total",
		.type = METRIC_COUNTER,
		.help = "Time in the run queue, by who had the CPU: same_cgroup, other_cgroup or kernel. Waking an idle CPU is in none.",
		.labels = { "cgroup", "holder" },
	},
	{},
};

static const char *const holder_names[HOLDER_KINDS] = {
	[HOLDER_SAME_CGROUP] = "same_cgroup",
	[HOLDER_OTHER_CGROUP] = "other_cgroup",
	[HOLDER_KERNEL] = "kernel",
};

struct series {
	char *path;
	bool exists; /* in the kernel, at this reading */
	struct cgroup_waits ended;
	uint64_t open_ns[REASON_COUNT];
	uint64_t shown_ns[REASON_COUNT];
};

struct offcpu {
	const struct collector_host *host;
	struct scheduler_probes *probes;
	unsigned int histogram_reasons; /* a bit for each */
	GHashTable *series;		/* by the kernel's key */
};

static int parse_reasons(const struct collector_host *host, unsigned int *ret, struct error *err)
{
	g_auto(GStrv) names =
		g_strsplit(collector_flag(host, "collector.offcpu.histogram-reasons"), ",", -1);

	*ret = 0;
	for (char **name = names; *name; name++) {
		int reason = reason_parse(g_strstrip(*name));

		if (reason >= 0) {
			*ret |= 1U << reason;
		} else if (g_str_equal(*name, "all")) {
			*ret = ~0U;
		} else {
			g_autofree char *known = reason_list();

			return error_set(
				err, -EINVAL,
				"--collector.offcpu.histogram-reasons: unknown reason \"%s\": use all, or some of %s",
				*name, known);
		}
	}
	return 0;
}

static int offcpu_check(const struct collector_host *host, struct error *err)
{
	return parse_reasons(host, &(unsigned int){ 0 }, err);
}

static void series_free(gpointer data)
{
	g_free(((struct series *)data)->path);
	g_free(data);
}

static void take_ended(void *context, uint64_t key, const struct cgroup_waits *waits)
{
	struct offcpu *offcpu = context;
	struct series *series = g_hash_table_lookup(offcpu->series, GSIZE_TO_POINTER(key));

	if (!series) {
		char *path = key == OVERFLOW_SERIES ? g_strdup(OVERFLOW_LABEL) :
						      sampling_cgroup_path(offcpu->host, key);

		if (!path)
			return;
		series = g_new0(struct series, 1);
		series->path = path;
		g_hash_table_insert(offcpu->series, GSIZE_TO_POINTER(key), series);
	}
	series->exists = true;
	series->ended = *waits;
	memset(series->open_ns, 0, sizeof(series->open_ns));
}

static void take_open(void *context, const struct open_wait *wait)
{
	struct offcpu *offcpu = context;
	struct series *series = g_hash_table_lookup(offcpu->series, GSIZE_TO_POINTER(wait->series));

	if (series)
		series->open_ns[wait->reason] += wait->length_ns;
}

static gboolean has_gone(gpointer key G_GNUC_UNUSED, gpointer value, gpointer data G_GNUC_UNUSED)
{
	struct series *series = value;
	bool exists = series->exists;

	series->exists = false;
	return !exists;
}

/*
 * A wait that ends between the two readings is in neither, and never in both. The counter then
 * holds still for one scrape, rather than fall or run ahead.
 */
static int refresh(struct offcpu *offcpu, struct error *err)
{
	int r = scheduler_probes_read_ended(offcpu->probes, take_ended, offcpu);

	if (r == 0)
		r = scheduler_probes_read_open(offcpu->probes, take_open, offcpu);
	if (r < 0)
		return error_set(err, r, "cannot read the scheduler probes: %s", g_strerror(-r));
	g_hash_table_foreach_remove(offcpu->series, has_gone, NULL);
	return 0;
}

static bool series_is_empty(const struct series *series)
{
	for (int reason = 0; reason < REASON_COUNT; reason++)
		if (series->ended.reasons[reason].total_ns || series->open_ns[reason] ||
		    series->shown_ns[reason])
			return false;
	return true;
}

static void add_reason(const struct offcpu *offcpu, struct series *series, enum wait_reason reason,
		       struct metric_sink *sink)
{
	const struct reason_waits *ended = &series->ended.reasons[reason];
	const char *const *labels = METRIC_LABELS(series->path, reason_name(reason));
	struct profile_link link = {
		.type = TYPE_OFFCPU,
		.cgroup = series->path,
		.own_tasks = true,
		.reason = reason_name(reason),
		.busy_rate = BUSY_RATE,
		.stall = reason == REASON_THROTTLED,
	};
	/* Every idle thread is "busy" waiting, so those counters would use up the exemplars. */
	bool linked = STALL_REASONS >> reason & 1;

	series->shown_ns[reason] =
		MAX(series->shown_ns[reason], ended->total_ns + series->open_ns[reason]);
	metric_add_linked(sink, TOTAL, labels, (double)series->shown_ns[reason] / NS_PER_SECOND,
			  linked ? &link : NULL);

	if (!(offcpu->histogram_reasons >> reason & 1) ||
	    (reason == REASON_THROTTLED && !series->ended.has_quota && !ended->total_ns))
		return;

	struct metric_histogram histogram = { .sum_seconds =
						      (double)ended->total_ns / NS_PER_SECOND };

	memcpy(histogram.buckets, ended->buckets, sizeof(histogram.buckets));
	metric_add_histogram(sink, HISTOGRAM, labels, &histogram, &link);
}

static int offcpu_collect(void *state, struct metric_sink *sink, struct error *err)
{
	struct offcpu *offcpu = state;
	struct series *series;
	GHashTableIter iterator;
	gpointer key;
	int r = refresh(offcpu, err);

	if (r < 0)
		return r;

	g_hash_table_iter_init(&iterator, offcpu->series);
	while (g_hash_table_iter_next(&iterator, &key, (gpointer *)&series)) {
		if (GPOINTER_TO_SIZE(key) == OVERFLOW_SERIES && series_is_empty(series))
			continue;
		for (int reason = 0; reason < REASON_COUNT; reason++)
			add_reason(offcpu, series, reason, sink);
		for (int kind = 0; kind < HOLDER_KINDS; kind++)
			metric_add(sink, HELD, METRIC_LABELS(series->path, holder_names[kind]),
				   (double)series->ended.held_ns[kind] / NS_PER_SECOND);
	}
	return 0;
}

static void offcpu_diagnose(void *state, struct collector_report *report)
{
	struct offcpu *offcpu = state;

	collector_report_add(report, "stacks of waits",
			     scheduler_probes_stack_problem(offcpu->probes));
}

static void offcpu_close(void *state)
{
	struct offcpu *offcpu = state;

	scheduler_probes_free(offcpu->probes);
	g_hash_table_unref(offcpu->series);
	g_free(offcpu);
}

static int offcpu_open(const struct collector_host *host, void **ret_state, struct error *err)
{
	struct offcpu *offcpu = g_new0(struct offcpu, 1);

	offcpu->host = host;
	offcpu->series = g_hash_table_new_full(NULL, NULL, NULL, series_free);

	int r = parse_reasons(host, &offcpu->histogram_reasons, err);

	if (r == 0)
		r = scheduler_probes_new(host, &offcpu->probes, err);
	if (r < 0) {
		offcpu_close(offcpu);
		return r;
	}
	*ret_state = offcpu;
	return 0;
}

const struct collector offcpu_collector = {
	.abi = COLLECTOR_ABI,
	.name = "offcpu",
	.help = "every wait, by cgroup and reason, and the stacks of those that matter",
	.families = offcpu_families,
	.check = offcpu_check,
	.open = offcpu_open,
	.collect = offcpu_collect,
	.diagnose = offcpu_diagnose,
	.close = offcpu_close,
};
