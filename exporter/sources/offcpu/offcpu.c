/*
 * Off-CPU time: how long each thread waited, why, and in which stacks. The kernel does the counting
 * (scheduler.h). The stall detector judges the waits, and metrics.c shows the counts.
 */
#include <errno.h>

#include "exporter/model/reason.h"
#include "exporter/sources/offcpu/metrics.h"
#include "exporter/sources/offcpu/stall_detector.h"
#include "exporter/sources/types.h"

#define MAX_USER_FRAMES 256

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

struct offcpu {
	struct scheduler_probes *probes;
	struct offcpu_metrics *metrics;
	struct corrections *corrections;

	/* These belong to the recorder's thread. */
	struct rules *rules;
	struct stall_detector *detector;
	uint64_t n_stacks; /* of the waits that have ended in this window */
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

static int parse_rules(const struct collector_host *host, struct rules **ret, struct error *err)
{
	struct user_frames frames = {
		.idle = collector_flag_list(host, "collector.offcpu.idle-frame"),
		.work = collector_flag_list(host, "collector.offcpu.work-frame"),
		.lock = collector_flag_list(host, "collector.offcpu.lock-frame"),
	};

	return rules_new(&frames, ret, err);
}

static int offcpu_check(const struct collector_host *host, struct error *err)
{
	AUTO(rules_free) struct rules *rules = NULL;

	return parse_reasons(host, &(unsigned int){ 0 }, err) ?: parse_rules(host, &rules, err);
}

static int offcpu_collect(void *state, struct metric_sink *sink, struct error *err)
{
	struct offcpu *offcpu = state;
	int r = offcpu_metrics_collect(offcpu->metrics, offcpu->probes, offcpu->corrections, sink);

	return r < 0 ? error_set(err, r, "cannot read the scheduler probes: %s", g_strerror(-r)) :
		       0;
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
	offcpu_metrics_free(offcpu->metrics);
	stall_detector_free(offcpu->detector);
	rules_free(offcpu->rules);
	corrections_free(offcpu->corrections);
	g_free(offcpu);
}

static void set_verdict(void *probes, uint32_t site, unsigned int flags)
{
	scheduler_probes_set_verdict(probes, site, flags);
}

static int offcpu_open(struct source_context *context, void **ret_state, struct error *err)
{
	struct offcpu *offcpu = g_new0(struct offcpu, 1);
	const struct collector_host *host = source_host(context);
	unsigned int histogram_reasons;
	int r = parse_reasons(host, &histogram_reasons, err) ?:
							       parse_rules(host, &offcpu->rules, err);

	if (r == 0)
		r = scheduler_probes_new(context, source_add_type(context, &offcpu_type),
					 &offcpu->probes, err);
	if (r < 0) {
		offcpu_close(offcpu);
		return r;
	}
	offcpu->metrics = offcpu_metrics_new(context, histogram_reasons);
	offcpu->corrections = corrections_new();
	offcpu->detector =
		stall_detector_new(offcpu->rules, offcpu->corrections, set_verdict, offcpu->probes);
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

static void offcpu_digest(void *state, const struct digest *digest)
{
	struct offcpu *offcpu = state;

	for (guint i = 0; digest->is_final && i < digest->inputs->len; i++) {
		const struct count *count =
			&g_array_index(digest->inputs, struct digest_input, i).raw->count;

		/* The others are from a sweep, which has its own budget. */
		if (count->longest.end_ns)
			offcpu->n_stacks += count->samples;
	}
	stall_detector_digest(offcpu->detector, digest);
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
	{
		.name = "idle-frame",
		.placeholder = "FUNCTION",
		.max_values = MAX_USER_FRAMES,
		.help = "A wait with this function in its stack is idle. * stands for any text.",
	},
	{
		.name = "work-frame",
		.placeholder = "FUNCTION",
		.max_values = MAX_USER_FRAMES,
		.help = "A wait with this function in its stack is in the middle of work.",
	},
	{
		.name = "lock-frame",
		.placeholder = "FUNCTION[=DETAIL]",
		.max_values = MAX_USER_FRAMES,
		.help = "A wait with this function in its stack is for a lock, which DETAIL may describe.",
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
	.digest = offcpu_digest,
	.end_window = offcpu_end_window,
	.overhead_name = "scheduler",
	.overhead_ns = offcpu_overhead_ns,
};
