#include "exporter/sources/offcpu/metrics.h"

#include "exporter/base/clock.h"
#include "exporter/model/reason.h"
#include "exporter/sources/types.h"

/* NOLINTBEGIN(misc-redundant-expression) */
_Static_assert(WAIT_BUCKETS == METRIC_HISTOGRAM_BUCKETS &&
		       WAIT_MIN_EXPONENT == METRIC_HISTOGRAM_MIN_EXPONENT,
	       "the probes count straight into the exposition's buckets");
_Static_assert(OVERFLOW_SERIES == CGROUP_SERIES_OVERFLOW, "the probes' keys are passed on");
/* NOLINTEND(misc-redundant-expression) */

/* A series gets an exemplar once it gains this many seconds of waiting a second. */
#define BUSY_RATE 0.05
/* With more cgroups than this, their series would be mostly zeroes, which are then left out. */
#define MAX_CGROUPS_WITH_ZEROES 128

enum {
	TOTAL,
	ACTIVE,
	HISTOGRAM,
	HELD,
	BLAME,
};

const struct metric_family offcpu_families[] = {
	[TOTAL] = {
		.name = "cpulens_cgroup_offcpu_seconds_total",
		.type = METRIC_COUNTER,
		.help = "Time that the cgroup's own threads spent off the CPU, including waits still in progress.",
		.labels = { "cgroup", "reason" },
		.linked = true,
	},
	[ACTIVE] = {
		.name = "cpulens_cgroup_active_offcpu_seconds_total",
		.type = METRIC_COUNTER,
		.help = "Time that the cgroup's own threads waited in the middle of work, leaving out idle waits. It grows as each window is recorded.",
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
	[BLAME] = {
		.name = "cpulens_cgroup_blame_seconds_total",
		.type = METRIC_COUNTER,
		.help = "Time that the cgroup's own threads lost in the middle of work, by the cgroup that they lost it to. It is an estimate, and grows as each window is recorded.",
		.labels = { "cgroup", "reason", "cause_cgroup" },
	},
	{},
};

static const char *const holder_names[HOLDER_KINDS] = {
	[HOLDER_SAME_CGROUP] = "same_cgroup",
	[HOLDER_OTHER_CGROUP] = "other_cgroup",
	[HOLDER_KERNEL] = "kernel",
};

/* A correction can take from a count what a scrape has shown, so each holds its highest value. */
struct counts {
	struct cgroup_waits ended;
	int64_t read_ns[REASON_COUNT];	/* with the waits in progress, in this reading */
	int64_t shown_ns[REASON_COUNT]; /* the most that a reading has given */
	uint64_t active_ns[REASON_COUNT];
};

struct offcpu_metrics {
	struct cgroup_series *series;
	unsigned int histogram_reasons;
	GHashTable *corrected; /* the sum of all corrections so far, by cgroup id */
	struct blame_counter *blame;
	unsigned int n_cgroups; /* in this reading */
};

struct scrape {
	const struct offcpu_metrics *metrics;
	struct metric_sink *sink;
	bool has_stacks;
	GHashTable *cgroups; /* the set of those that have series of their own */
};

struct offcpu_metrics *offcpu_metrics_new(const struct source_context *context,
					  unsigned int histogram_reasons,
					  struct blame_counter *blame)
{
	struct offcpu_metrics *metrics = g_new(struct offcpu_metrics, 1);

	*metrics =
		(struct offcpu_metrics){ source_cgroup_series_new(context, sizeof(struct counts)),
					 histogram_reasons, correction_table_new(),
					 .blame = blame };
	return metrics;
}

void offcpu_metrics_free(struct offcpu_metrics *metrics)
{
	if (!metrics)
		return;
	cgroup_series_free(metrics->series);
	g_hash_table_unref(metrics->corrected);
	g_free(metrics);
}

static void add_time(struct counts *counts, enum wait_reason reason, int64_t length_ns)
{
	counts->read_ns[reason] += length_ns;
	counts->shown_ns[reason] = MAX(counts->shown_ns[reason], counts->read_ns[reason]);
}

static void raise_to(__u64 *count, int64_t value)
{
	*count = MAX((int64_t)*count, value);
}

static void update_histogram(struct reason_waits *shown, const struct reason_waits *counted,
			     const struct moved_waits *moved)
{
	raise_to(&shown->total_ns, counted->total_ns + moved->total_ns);
	for (int i = 0; i < WAIT_BUCKETS; i++)
		raise_to(&shown->buckets[i], counted->buckets[i] + moved->buckets[i]);
}

static void take_ended(void *context, uint64_t key, const struct cgroup_waits *waits)
{
	static const struct correction no_correction;
	static const struct moved_waits no_waits;
	struct offcpu_metrics *metrics = context;
	struct counts *counts = cgroup_series_update(metrics->series, key);
	const struct correction *correction =
		g_hash_table_lookup(metrics->corrected, GSIZE_TO_POINTER(key)) ?: &no_correction;

	metrics->n_cgroups++;
	memcpy(counts->ended.held_ns, waits->held_ns, sizeof(waits->held_ns));
	memcpy(counts->active_ns, correction->active_ns, sizeof(counts->active_ns));
	counts->ended.has_quota = waits->has_quota;
	for (int reason = 0; reason < REASON_COUNT; reason++) {
		update_histogram(&counts->ended.reasons[reason], &waits->reasons[reason],
				 correction->waits ? &correction->waits[reason] : &no_waits);
		counts->read_ns[reason] = correction->moved_ns[reason];
		/* The probes time pauses, and the stacks tell which threads lost that time. */
		add_time(counts, reason, reason == REASON_GC ? 0 : waits->reasons[reason].total_ns);
	}
}

static void take_open(void *series, const struct open_wait *wait)
{
	struct counts *counts = cgroup_series_find(series, wait->series);

	if (counts)
		add_time(counts, wait->reason, wait->length_ns);
}

static bool is_shown(const struct scrape *scrape, uint64_t time_ns)
{
	return time_ns || scrape->metrics->n_cgroups <= MAX_CGROUPS_WITH_ZEROES;
}

static void add_reason(const struct scrape *scrape, const char *cgroup, bool own,
		       const struct counts *counts, enum wait_reason reason)
{
	const struct reason_waits *ended = &counts->ended.reasons[reason];
	const char *const *labels = METRIC_LABELS(cgroup, reason_name(reason));
	struct profile_link link = {
		.type = offcpu_type.name,
		.cgroup = cgroup,
		.own_tasks = true,
		.reason = reason_name(reason),
		.busy_rate = BUSY_RATE,
		.stall = reason == REASON_THROTTLED,
	};
	/* Where a wait may be idle, the counter of active time gets the exemplars. */
	bool may_be_idle = !(STALL_REASONS >> reason & 1);

	/* Most programs have no collector, or none that we can see. */
	if (reason == REASON_GC && !ended->total_ns && !counts->shown_ns[reason])
		return;
	if (is_shown(scrape, counts->shown_ns[reason]))
		metric_add_linked(scrape->sink, TOTAL, labels,
				  (double)counts->shown_ns[reason] / NS_PER_SECOND,
				  own && !may_be_idle ? &link : NULL);
	if (scrape->has_stacks && is_shown(scrape, counts->active_ns[reason]))
		metric_add_linked(scrape->sink, ACTIVE, labels,
				  (double)counts->active_ns[reason] / NS_PER_SECOND,
				  own && may_be_idle ? &link : NULL);

	if (!(scrape->metrics->histogram_reasons >> reason & 1) ||
	    !is_shown(scrape, ended->total_ns) ||
	    (reason == REASON_THROTTLED && !counts->ended.has_quota && !ended->total_ns))
		return;

	struct metric_histogram histogram = { .sum_seconds =
						      (double)ended->total_ns / NS_PER_SECOND };

	memcpy(histogram.buckets, ended->buckets, sizeof(histogram.buckets));
	metric_add_histogram(scrape->sink, HISTOGRAM, labels, &histogram, own ? &link : NULL);
}

static void add_cgroup(void *context, const char *cgroup, bool own, const void *data)
{
	const struct scrape *scrape = context;
	const struct counts *counts = data;

	if (own)
		g_hash_table_add(scrape->cgroups, g_strdup(cgroup));
	for (int reason = 0; reason < REASON_COUNT; reason++)
		add_reason(scrape, cgroup, own, counts, reason);
	for (int kind = 0; kind < HOLDER_KINDS; kind++)
		if (is_shown(scrape, counts->ended.held_ns[kind]))
			metric_add(scrape->sink, HELD, METRIC_LABELS(cgroup, holder_names[kind]),
				   (double)counts->ended.held_ns[kind] / NS_PER_SECOND);
}

static void add_blame(void *sink, const char *cgroup, const char *reason, const char *cause_cgroup,
		      uint64_t total_ns)
{
	metric_add(sink, BLAME, METRIC_LABELS(cgroup, reason, cause_cgroup),
		   (double)total_ns / NS_PER_SECOND);
}

static gboolean is_removed(gpointer id, gpointer correction G_GNUC_UNUSED, gpointer series)
{
	return !cgroup_series_find(series, GPOINTER_TO_SIZE(id));
}

/*
 * A wait that ends between the two readings is in neither, and never in both. The counter then
 * holds still for one scrape, rather than fall or run ahead.
 */
int offcpu_metrics_collect(struct offcpu_metrics *metrics, struct scheduler_probes *probes,
			   struct corrections *corrections, struct metric_sink *sink)
{
	corrections_take(corrections, metrics->corrected);
	metrics->n_cgroups = 0;

	int r = scheduler_probes_read_ended(probes, take_ended, metrics) ?:
			scheduler_probes_read_open(probes, take_open, metrics->series);

	if (r < 0)
		return r;
	g_hash_table_foreach_remove(metrics->corrected, is_removed, metrics->series);

	g_autoptr(GHashTable) cgroups =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

	cgroup_series_emit(
		metrics->series, add_cgroup,
		&(struct scrape){ metrics, sink, scheduler_probes_has_stacks(probes), cgroups });
	blame_counter_read(metrics->blame, cgroups, add_blame, sink);
	return 0;
}
