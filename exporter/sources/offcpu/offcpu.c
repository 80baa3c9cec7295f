/*
 * Off-CPU time: how long each cgroup's threads waited, why, and in which stacks. The kernel does
 * the counting. This file makes metrics of the counts, and stalls of the longest waits.
 */
#include <errno.h>

#include "exporter/base/clock.h"
#include "exporter/model/reason.h"
#include "exporter/sources/offcpu/scheduler.h"
#include "exporter/sources/offcpu/stall_detector.h"
#include "exporter/sources/types.h"

/* NOLINTBEGIN(misc-redundant-expression) */
_Static_assert(WAIT_BUCKETS == METRIC_HISTOGRAM_BUCKETS &&
		       WAIT_MIN_EXPONENT == METRIC_HISTOGRAM_MIN_EXPONENT,
	       "the probes count straight into the exposition's buckets");
_Static_assert(OVERFLOW_SERIES == CGROUP_SERIES_OVERFLOW, "the probes' keys are passed on");
/* NOLINTEND(misc-redundant-expression) */

/* A series gets an exemplar once it gains this many seconds of waiting a second. */
#define BUSY_RATE 0.05

const struct profile_type offcpu_type = {
	.name = "offcpu",
	.unit = UNIT_NANOSECONDS,
	.is_in_scheduler = true,
	.reasons = reason_names,
};

static const struct profile_type lock_type = {
	.name = "lock",
	.unit = UNIT_NANOSECONDS,
	.parts = { "offcpu" },
	.only_reason = "lock",
};

const struct profile_type wall_type = {
	.name = "wall",
	.unit = UNIT_NANOSECONDS,
	.parts = { "cpu", "offcpu" },
};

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

struct counts {
	struct cgroup_waits ended;
	uint64_t read_ns[REASON_COUNT];	 /* with the waits in progress, in this reading */
	uint64_t shown_ns[REASON_COUNT]; /* the most that a reading has given */
};

struct offcpu {
	struct scheduler_probes *probes;
	unsigned int histogram_reasons; /* a bit for each */
	struct cgroup_series *series;

	/* These belong to the recorder's thread. */
	struct stall_detector *detector;
	uint64_t n_stacks; /* of the waits that have ended in this window */
};

struct scrape {
	const struct offcpu *offcpu;
	struct metric_sink *sink;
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

static void add_time(struct counts *counts, enum wait_reason reason, uint64_t length_ns)
{
	counts->read_ns[reason] += length_ns;
	counts->shown_ns[reason] = MAX(counts->shown_ns[reason], counts->read_ns[reason]);
}

static void take_ended(void *series, uint64_t key, const struct cgroup_waits *waits)
{
	struct counts *counts = cgroup_series_update(series, key);

	counts->ended = *waits;
	for (int reason = 0; reason < REASON_COUNT; reason++) {
		counts->read_ns[reason] = 0;
		add_time(counts, reason, waits->reasons[reason].total_ns);
	}
}

static void take_open(void *series, const struct open_wait *wait)
{
	struct counts *counts = cgroup_series_find(series, wait->series);

	if (counts)
		add_time(counts, wait->reason, wait->length_ns);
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
	/* Every idle thread is "busy" waiting, so those counters would use up the exemplars. */
	bool linked = own && STALL_REASONS >> reason & 1;

	metric_add_linked(scrape->sink, TOTAL, labels,
			  (double)counts->shown_ns[reason] / NS_PER_SECOND, linked ? &link : NULL);

	if (!(scrape->offcpu->histogram_reasons >> reason & 1) ||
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

	for (int reason = 0; reason < REASON_COUNT; reason++)
		add_reason(scrape, cgroup, own, counts, reason);
	for (int kind = 0; kind < HOLDER_KINDS; kind++)
		metric_add(scrape->sink, HELD, METRIC_LABELS(cgroup, holder_names[kind]),
			   (double)counts->ended.held_ns[kind] / NS_PER_SECOND);
}

/*
 * A wait that ends between the two readings is in neither, and never in both. The counter then
 * holds still for one scrape, rather than fall or run ahead.
 */
static int offcpu_collect(void *state, struct metric_sink *sink, struct error *err)
{
	struct offcpu *offcpu = state;
	int r = scheduler_probes_read_ended(offcpu->probes, take_ended, offcpu->series);

	if (r == 0)
		r = scheduler_probes_read_open(offcpu->probes, take_open, offcpu->series);
	if (r < 0)
		return error_set(err, r, "cannot read the scheduler probes: %s", g_strerror(-r));
	cgroup_series_emit(offcpu->series, add_cgroup, &(struct scrape){ offcpu, sink });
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
	cgroup_series_free(offcpu->series);
	stall_detector_free(offcpu->detector);
	g_free(offcpu);
}

static int offcpu_open(struct source_context *context, void **ret_state, struct error *err)
{
	struct offcpu *offcpu = g_new0(struct offcpu, 1);

	offcpu->series = source_cgroup_series_new(context, sizeof(struct counts));
	offcpu->detector = stall_detector_new();

	int r = parse_reasons(source_host(context), &offcpu->histogram_reasons, err);

	if (r == 0)
		r = scheduler_probes_new(context, source_add_type(context, &offcpu_type),
					 &offcpu->probes, err);
	if (r < 0) {
		offcpu_close(offcpu);
		return r;
	}
	if (scheduler_probes_stack_problem(offcpu->probes))
		source_drop_types(context);
	*ret_state = offcpu;
	return 0;
}

/* Stacks wait for the first window, since until then nobody empties the ring buffer. */
static void offcpu_set_frequency(void *state, unsigned int hz G_GNUC_UNUSED)
{
	scheduler_probes_take_stacks(((struct offcpu *)state)->probes);
}

/* If the sweep came after the cut, a long wait that ended between the two would miss this slice. */
static void offcpu_before_cut(void *state, const struct cut *cut)
{
	scheduler_probes_sweep(((struct offcpu *)state)->probes, cut);
}

static bool offcpu_make_event(void *state, const struct cut *cut, const struct raw_sample *raw,
			      const struct sample *sample, struct event *ret)
{
	struct offcpu *offcpu = state;

	if (!raw->count.longest.length_ns) /* a sweep found it, and it has not ended */
		return false;
	offcpu->n_stacks += sample->count;
	if (!stall_detector_consider(offcpu->detector, sample, &raw->count,
				     cut->span.to_ns - cut->span.from_ns, cut->monotonic_ns))
		return false;
	*ret = stall_event(cut, raw, sample->stack);
	return true;
}

static void offcpu_end_window(void *state, const struct window *window)
{
	struct offcpu *offcpu = state;

	scheduler_probes_fit_budget(offcpu->probes, offcpu->n_stacks, window_span(window));
	offcpu->n_stacks = 0;
}

static uint64_t offcpu_overhead_ns(void *state)
{
	return scheduler_probes_cpu_ns(((struct offcpu *)state)->probes);
}

static const struct collector_flag offcpu_flags[] = {
	{
		.name = "histogram-reasons",
		.placeholder = "REASONS",
		.default_value = "runqueue,throttled,lock,disk",
		.help = "The reasons for waiting that get a histogram, with commas between, or all.",
	},
	{ 0 },
};

static const struct collector offcpu_collector = {
	.abi = COLLECTOR_ABI,
	.name = "offcpu",
	.help = "every wait, by cgroup and reason, and the stacks of those that matter",
	.families = offcpu_families,
	.flags = offcpu_flags,
	.check = offcpu_check,
	.collect = offcpu_collect,
	.diagnose = offcpu_diagnose,
	.close = offcpu_close,
};

const struct source offcpu_source = {
	.types = (const struct profile_type *const[]){ &offcpu_type, &lock_type, &wall_type, NULL },
	.collector = &offcpu_collector,
	.open = offcpu_open,
	.set_frequency = offcpu_set_frequency,
	.before_cut = offcpu_before_cut,
	.make_event = offcpu_make_event,
	.end_window = offcpu_end_window,
	.overhead_name = "scheduler",
	.overhead_ns = offcpu_overhead_ns,
};
