/* The performance counters of each CPU and each cgroup, and the ratios between them. */
#include <cpulens/collector.h>

#include <errno.h>
#include <glib.h>
#include <math.h>
#include <stdio.h>

#include "exporter/base/cleanup.h"
#include "exporter/sources/pmu/counters.h"
#include "exporter/sources/pmu/status.h"

#define TURNS_PER_WINDOW 10
#define MAX_TURN_NS NS_PER_SECOND

/* An idle CPU stays below these rates: 1% of its cycles, and far fewer of any rarer event. */
#define BUSY_CYCLES_PER_SECOND 3e7
#define BUSY_EVENTS_PER_SECOND 1e4

enum family {
	FAMILY_EVENTS,
	FAMILY_ENABLED,
	FAMILY_RUNNING,
	FAMILY_IPC,
	FAMILY_BRANCH_MISSES,
	FAMILY_CACHE_MISSES,
	FAMILY_CGROUP_EVENTS,
};

static const struct metric_family pmu_families[] = {
	[FAMILY_EVENTS] = {
		.name = "cpulens_pmu_events_total",
		.type = METRIC_COUNTER,
		.help = "Events on the CPU, scaled to make up for time without a hardware counter.",
		.labels = { "cpu", "event" },
		.linked = true,
	},
	[FAMILY_ENABLED] = {
		.name = "cpulens_pmu_enabled_seconds_total",
		.type = METRIC_COUNTER,
		.help = "Seconds for which the event was to be counted.",
		.labels = { "cpu", "event" },
	},
	[FAMILY_RUNNING] = {
		.name = "cpulens_pmu_running_seconds_total",
		.type = METRIC_COUNTER,
		.help = "Seconds for which the event was really counted. Less than the enabled seconds means that events take turns.",
		.labels = { "cpu", "event" },
	},
	[FAMILY_IPC] = {
		.name = "cpulens_pmu_ipc",
		.type = METRIC_GAUGE,
		.help = "Instructions per cycle in the last window.",
		.labels = { "cpu" },
	},
	[FAMILY_BRANCH_MISSES] = {
		.name = "cpulens_pmu_branch_miss_ratio",
		.type = METRIC_GAUGE,
		.help = "Share of branches that were mispredicted in the last window.",
		.labels = { "cpu" },
	},
	[FAMILY_CACHE_MISSES] = {
		.name = "cpulens_pmu_cache_miss_ratio",
		.type = METRIC_GAUGE,
		.help = "Share of cache references that missed in the last window. The CPU decides which cache: the last level on Intel, L2 on AMD, L1 data on arm64.",
		.labels = { "cpu" },
	},
	[FAMILY_CGROUP_EVENTS] = {
		.name = "cpulens_cgroup_pmu_events_total",
		.type = METRIC_COUNTER,
		.help = "Events in the cgroup's own tasks, estimated from samples.",
		.labels = { "cgroup", "event" },
		.linked = true,
	},
	{ 0 },
};

static const struct ratio {
	enum family family;
	enum perf_hw_id numerator, denominator;
} ratios[] = {
	{ FAMILY_IPC, PERF_COUNT_HW_INSTRUCTIONS, PERF_COUNT_HW_CPU_CYCLES },
	{ FAMILY_BRANCH_MISSES, PERF_COUNT_HW_BRANCH_MISSES, PERF_COUNT_HW_BRANCH_INSTRUCTIONS },
	{ FAMILY_CACHE_MISSES, PERF_COUNT_HW_CACHE_MISSES, PERF_COUNT_HW_CACHE_REFERENCES },
};

struct pmu_state {
	struct pmu_events events;
	struct pmu_counters *counters;
	struct pmu_sampler *sampler; /* NULL if `sampler_error` says why */
	struct error sampler_error;
	struct pmu_status statuses[PMU_MAX_EVENTS];
	bool reported[PMU_MAX_EVENTS];
};

struct scrape {
	struct pmu_state *state;
	struct metric_sink *sink;
	bool sampled[PMU_MAX_EVENTS]; /* the event is sampled, and has run on some CPU */
};

static struct profile_link link_to(const struct pmu_event *event)
{
	return (struct profile_link){
		.type = event->name,
		.busy_rate = pmu_event_is_frequent(&event->attr) ? BUSY_CYCLES_PER_SECOND :
								   BUSY_EVENTS_PER_SECOND,
	};
}

static void add_counter(struct metric_sink *sink, const struct pmu_group *group,
			const struct pmu_counter *counter, unsigned int number, const char *label)
{
	const char *const *labels = METRIC_LABELS(label, counter->event->name);
	struct profile_link link = link_to(counter->event);

	link.one_cpu = true;
	link.cpu = number;
	if (group->running_ns)
		metric_add_linked(sink, FAMILY_EVENTS, labels, round(counter->total), &link);
	metric_add(sink, FAMILY_ENABLED, labels, (double)group->enabled_ns / NS_PER_SECOND);
	metric_add(sink, FAMILY_RUNNING, labels, (double)group->running_ns / NS_PER_SECOND);
}

static void add_cpu(struct pmu_cpu *cpu, unsigned int number, void *data)
{
	struct scrape *scrape = data;
	struct metric_sink *sink = scrape->sink;
	char label[16];

	snprintf(label, sizeof(label), "%u", number);
	PMU_CPU_FOR_EACH_COUNTER(cpu, group, counter) {
		if (counter->fd >= 0)
			add_counter(sink, group, counter, number, label);
		if (counter->link_fd >= 0 && group->running_ns)
			scrape->sampled[counter->event - scrape->state->events.items] = true;
	}
	for (const struct ratio *ratio = ratios; ratio < ratios + G_N_ELEMENTS(ratios); ratio++) {
		double value = NAN;

		for (unsigned int i = 0; i < cpu->group_count && isnan(value); i++)
			value = pmu_group_ratio(cpu->groups[i], ratio->numerator,
						ratio->denominator);
		if (!isnan(value))
			metric_add(sink, ratio->family, METRIC_LABELS(label), value);
	}
}

static void add_cgroup(void *data, const char *cgroup, bool own, const void *counts)
{
	const struct cgroup_events *counted = counts;
	const struct scrape *scrape = data;
	const struct pmu_events *events = &scrape->state->events;

	for (unsigned int i = 0; i < events->count; i++) {
		struct profile_link link = link_to(&events->items[i]);

		link.cgroup = cgroup;
		link.own_tasks = true;
		if (scrape->sampled[i])
			metric_add_linked(scrape->sink, FAMILY_CGROUP_EVENTS,
					  METRIC_LABELS(cgroup, events->items[i].name),
					  counted->counts[i], own ? &link : NULL);
	}
}

static int pmu_collect(void *data, struct metric_sink *sink, struct error *err)
{
	struct pmu_state *state = data;
	struct scrape scrape = { .state = state, .sink = sink };
	int r = pmu_counters_visit(state->counters, add_cpu, &scrape, err);

	if (r < 0 || !state->sampler)
		return r;
	r = pmu_sampler_read_cgroups(state->sampler, add_cgroup, &scrape);
	if (r < 0)
		return error_set(err, r, "cannot read the cgroups' events: %s", g_strerror(-r));
	return 0;
}

static void note_statuses(struct pmu_cpu *cpu, G_GNUC_UNUSED unsigned int number, void *state)
{
	pmu_status_note(((struct pmu_state *)state)->statuses, cpu);
}

static void report_new_problems(struct pmu_state *state)
{
	for (unsigned int i = 0; i < state->events.count; i++) {
		const char *problem = pmu_status_problem(&state->statuses[i]);

		if (!problem || state->reported[i])
			continue;
		state->reported[i] = true;
		log_at(LOG_LEVEL_WARN, "the event %s is not counted: %s",
		       state->events.items[i].name, problem);
	}
}

static void end_cpu_window(struct pmu_cpu *cpu, unsigned int number, void *data)
{
	struct pmu_state *state = data;

	for (unsigned int i = 0; i < cpu->group_count; i++)
		pmu_group_end_window(cpu->groups[i]);
	if (state->sampler)
		pmu_sampler_end_window(state->sampler, cpu, number);
	pmu_status_note(state->statuses, cpu);
}

static void pmu_end_window(void *data)
{
	struct pmu_state *state = data;
	struct error err; /* the next scrape meets it too, and reports it */

	pmu_counters_visit(state->counters, end_cpu_window, state, &err);
	report_new_problems(state);
}

static void pmu_diagnose(void *data, struct collector_report *report)
{
	struct pmu_state *state = data;
	struct error err;

	g_usleep(PMU_STARVED_NS / NS_PER_US);
	if (pmu_counters_visit(state->counters, note_statuses, state, &err) < 0)
		collector_report_add(report, "PMU counters", err.message);
	for (unsigned int i = 0; i < state->events.count; i++) {
		g_autofree char *feature =
			g_strconcat("PMU event ", state->events.items[i].name, NULL);

		collector_report_add(report, feature, pmu_status_problem(&state->statuses[i]));
	}
	collector_report_add(report, "events by cgroup and by stack",
			     state->sampler ? NULL : state->sampler_error.message);
}

static void pmu_close(void *data)
{
	struct pmu_state *state = data;

	pmu_counters_free(state->counters);
	pmu_sampler_free(state->sampler);
	g_free(state);
}

DEFINE_AUTO(struct pmu_state, pmu_close)

static int pmu_check(const struct collector_host *host, struct error *err)
{
	struct pmu_events events;

	return pmu_events_parse(collector_flag(host, "collector.pmu.events"), &events, err);
}

/* The CPUs' counters work without sampling, so a failure here is only logged. */
static void start_sampling(struct source_context *context, struct pmu_state *state)
{
	struct error *err = &state->sampler_error;
	bool wanted[PMU_MAX_EVENTS], any = false;

	for (unsigned int i = 0; i < state->events.count; i++) {
		wanted[i] = state->statuses[i].sampled;
		any |= wanted[i];
	}
	if (!any)
		error_set(err, -EOPNOTSUPP,
			  "the PMU counts, but gives no interrupt to sample with");
	else if (pmu_sampler_new(context, &state->events, wanted, &state->sampler, err) == 0)
		pmu_counters_set_sampler(state->counters, state->sampler);

	if (!state->sampler || pmu_counters_visit(state->counters, note_statuses, state, err) < 0)
		log_at(LOG_LEVEL_WARN, "events are not told apart by cgroup or by stack: %s",
		       err->message);
}

static int pmu_open(struct source_context *context, void **ret_state, struct error *err)
{
	const struct collector_host *host = source_host(context);
	AUTO(pmu_close) struct pmu_state *state = g_new0(struct pmu_state, 1);
	int64_t turn_ns = collector_flag_number(host, "profile.window") / TURNS_PER_WINDOW;
	bool counted = false;
	int r = pmu_events_parse(collector_flag(host, "collector.pmu.events"), &state->events, err);

	if (r < 0)
		return r;
	state->counters = pmu_counters_new(&state->events, collector_flag(host, "path.sysfs"),
					   MIN(turn_ns, MAX_TURN_NS));
	r = pmu_counters_visit(state->counters, note_statuses, state, err);
	if (r < 0)
		return r;

	for (unsigned int i = 0; i < state->events.count; i++)
		counted |= state->statuses[i].counted;
	if (!counted)
		return error_set(
			err, pmu_error_is_denial(state->statuses[0].error) ? -EACCES : -EOPNOTSUPP,
			"cannot count %s or any other event: %s", state->events.items[0].name,
			pmu_status_problem(&state->statuses[0]));
	report_new_problems(state);
	start_sampling(context, state);
	*ret_state = g_steal_pointer(&state);
	return 0;
}

static const struct collector_flag pmu_flags[] = {
	{
		.name = "events",
		.placeholder = "EVENTS",
		.default_value =
			"{cycles,instructions},{branches,branch-misses},{cache-references,cache-misses}",
		.help = "The hardware events to count, by their libpfm4 names. {a,b} is a group, as in perf.",
	},
	{ 0 },
};

static const struct collector pmu_collector = {
	.abi = COLLECTOR_ABI,
	.name = "pmu",
	.help = "performance counters by CPU and by cgroup, IPC, miss ratios and event profiles",
	.families = pmu_families,
	.flags = pmu_flags,
	.check = pmu_check,
	.collect = pmu_collect,
	.end_window = pmu_end_window,
	.diagnose = pmu_diagnose,
	.close = pmu_close,
};

const struct source pmu_source = {
	.types = (const struct profile_type *const[]){ NULL },
	.find_type = pmu_event_type,
	.collector = &pmu_collector,
	.open = pmu_open,
};
