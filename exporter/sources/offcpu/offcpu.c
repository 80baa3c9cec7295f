/*
 * Off-CPU time: how long each thread waited, why, and in which stacks. The kernel does the counting
 * (scheduler.h). The stall detector judges the waits, and metrics.c shows the counts. Waits
 * that the kernel cannot see come from coroutines/.
 */
#include <errno.h>

#include "exporter/model/reason.h"
#include "exporter/sources/offcpu/coroutines/coroutine_waits.h"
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

const struct profile_type blame_type = {
	.name = "blame",
	.unit = UNIT_NANOSECONDS,
};

struct offcpu {
	unsigned int type_id;
	struct stacks *stacks;
	struct scheduler_probes *probes;
	struct offcpu_metrics *metrics;
	struct corrections *corrections;
	struct blame_counter *blame_counter;

	/* These belong to the recorder's thread. */
	struct rules *rules;
	struct evidence *evidence;
	struct tracer *tracer;
	struct stall_detector *detector;
	struct coroutine_waits *coroutines;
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

	coroutine_waits_free(offcpu->coroutines);
	scheduler_probes_free(offcpu->probes);
	offcpu_metrics_free(offcpu->metrics);
	stall_detector_free(offcpu->detector);
	tracer_free(offcpu->tracer);
	evidence_free(offcpu->evidence);
	blame_counter_free(offcpu->blame_counter);
	rules_free(offcpu->rules);
	corrections_free(offcpu->corrections);
	g_free(offcpu);
}

static void set_verdict(void *state, uint32_t site, unsigned int flags)
{
	scheduler_probes_set_verdict(((struct offcpu *)state)->probes, site, flags);
}

static bool times_pauses(void *state, uint32_t pid)
{
	return stacks_times_pauses(((struct offcpu *)state)->stacks, pid);
}

static void take_note(void *state, const void *note)
{
	struct offcpu *offcpu = state;

	if (!evidence_add_note(offcpu->evidence, note))
		probes_count_limit(stacks_probes(offcpu->stacks), LIMIT_CAUSES);
}

static struct stack *symbolize(void *state, struct trace *trace)
{
	return stacks_symbolize(((struct offcpu *)state)->stacks, trace);
}

static struct labels *labels_of(void *state, const struct origin *origin)
{
	struct offcpu *offcpu = state;
	struct origin typed = *origin;

	typed.type = offcpu->type_id;
	return stacks_labels(offcpu->stacks, &typed);
}

static GArray *read_disk_writes(void *state)
{
	return scheduler_probes_read_disk_writes(((struct offcpu *)state)->probes);
}

static void start_tracer(struct offcpu *offcpu, struct source_context *context)
{
	offcpu->stacks = source_stacks(context);
	offcpu->evidence = evidence_new();
	offcpu->blame_counter = blame_counter_new();
	offcpu->tracer = tracer_new(
		&(struct cause_tools){
			.evidence = offcpu->evidence,
			.timeline = stacks_timeline(offcpu->stacks),
			.cpu_type = g_intern_string(cpu_type.name),
			.offcpu_type = g_intern_string(offcpu_type.name),
			.symbolize = symbolize,
			.labels = labels_of,
			.disk_writes = read_disk_writes,
			.context = offcpu,
		},
		offcpu->rules, g_intern_string(blame_type.name), offcpu->blame_counter);
	source_add_type(context, &blame_type);
	source_add_type(context, &wakeups_type);
	stacks_set_note_reader(offcpu->stacks, offcpu->type_id,
			       (struct note_reader){ take_note, offcpu });
}

static void count_coroutines(void *corrections, uint64_t cgroup_id, enum wait_reason reason,
			     uint64_t time_ns, const GArray *lengths_ns)
{
	corrections_add_time(corrections, cgroup_id, reason, time_ns);
	corrections_add_active(corrections, cgroup_id, reason, time_ns);
	for (guint i = 0; lengths_ns && i < lengths_ns->len; i++)
		corrections_add_wait(corrections, cgroup_id, reason,
				     g_array_index(lengths_ns, int64_t, i));
}

static void start_coroutines(struct offcpu *offcpu, const struct collector_host *host)
{
	offcpu->coroutines = coroutine_waits_new(&(struct coroutine_tools){
		.stacks = offcpu->stacks,
		.rules = offcpu->rules,
		.blame_counter = offcpu->blame_counter,
		.type_id = offcpu->type_id,
		.blame_type = g_intern_string(blame_type.name),
		.procfs = collector_flag(host, "path.procfs"),
		.count = count_coroutines,
		.context = offcpu->corrections,
	});
}

static int offcpu_open(struct source_context *context, void **ret_state, struct error *err)
{
	struct offcpu *offcpu = g_new0(struct offcpu, 1);
	const struct collector_host *host = source_host(context);
	unsigned int histogram_reasons;
	int r = parse_reasons(host, &histogram_reasons, err) ?:
							       parse_rules(host, &offcpu->rules, err);

	if (r == 0) {
		offcpu->type_id = source_add_type(context, &offcpu_type);
		r = scheduler_probes_new(context, offcpu->type_id, &offcpu->probes, err);
	}
	if (r < 0) {
		offcpu_close(offcpu);
		return r;
	}
	start_tracer(offcpu, context);
	offcpu->metrics = offcpu_metrics_new(context, histogram_reasons, offcpu->blame_counter);
	offcpu->corrections = corrections_new();
	offcpu->detector =
		stall_detector_new(offcpu->rules, offcpu->corrections, offcpu->tracer,
				   (struct detector_probes){ set_verdict, times_pauses, offcpu });
	start_coroutines(offcpu, host);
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

static void offcpu_progress(void *state, int64_t monotonic_ns)
{
	coroutine_waits_progress(((struct offcpu *)state)->coroutines, monotonic_ns);
}

/* If the sweep came after the cut, a long wait that ended between the two would miss this slice. */
static void offcpu_before_cut(void *state, const struct cut *cut)
{
	struct offcpu *offcpu = state;

	scheduler_probes_sweep(offcpu->probes, cut);
	evidence_set_open_threads(offcpu->evidence,
				  scheduler_probes_read_open_threads(offcpu->probes));
	coroutine_waits_cut(offcpu->coroutines, cut);
}

static void offcpu_digest(void *state, const struct digest *digest)
{
	struct offcpu *offcpu = state;

	if (g_str_equal(digest->type, wakeups_type.name)) {
		stall_detector_list_wakeups(offcpu->detector, digest->result->samples);
		return;
	}
	if (g_str_equal(digest->type, blame_type.name)) {
		tracer_take_blame(offcpu->tracer, digest->result->samples);
		coroutine_waits_take_blame(offcpu->coroutines, digest->result->samples);
		return;
	}
	for (guint i = 0; digest->is_final && i < digest->inputs->len; i++) {
		const struct count *count =
			&g_array_index(digest->inputs, struct digest_input, i).raw->count;

		/* The others are from a sweep, which has its own budget. */
		if (count->longest.end_ns)
			offcpu->n_stacks += count->samples;
	}
	stall_detector_digest(offcpu->detector, digest);
	coroutine_waits_digest(offcpu->coroutines, digest);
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
		.default_value = "runqueue,throttled,lock,disk,gc",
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
	.types = (const struct profile_type *const[]){ &offcpu_type, &lock_type, &wall_type,
						       &blame_type, &wakeups_type, NULL },
	.collector = &offcpu_collector,
	.open = offcpu_open,
	.set_frequency = offcpu_set_frequency,
	.progress = offcpu_progress,
	.before_cut = offcpu_before_cut,
	.digest = offcpu_digest,
	.end_window = offcpu_end_window,
	.overhead_name = "scheduler",
	.overhead_ns = offcpu_overhead_ns,
};
