/* The recorder's own metrics: its samples, its losses and what it costs. */
#include "exporter/recorder/metrics.h"
#include "exporter/recorder/internal.h"
#include "exporter/recorder/limit_log.h"

enum {
	SAMPLES,
	LOST,
	LIMITS_REACHED,
	FILES,
	TABLE_BYTES,
	PROBE_CPU,
	PROBE_MEMORY,
	WORKER_CPU,
	WORKER_MEMORY,
};

static const struct metric_family families[] = {
	[SAMPLES] = {
		.name = "cpulens_profile_samples_total",
		.type = METRIC_COUNTER,
		.help = "Samples recorded, by whether the stack is complete, truncated for its depth, or broken before its root.",
		.labels = { "type", "stack" },
	},
	[LOST] = {
		.name = "cpulens_profile_lost_samples_total",
		.type = METRIC_COUNTER,
		.help = "Samples that were due and are in no profile.",
		.labels = { "type", "cause" },
	},
	[LIMITS_REACHED] = {
		.name = "cpulens_profile_limit_reached_total",
		.type = METRIC_COUNTER,
		.help = "Times that a limit was met at which samples are kept, but can lose callers, names, labels or causes.",
		.labels = { "limit" },
	},
	[FILES] = {
		.name = "cpulens_profile_files",
		.type = METRIC_GAUGE,
		.help = "Programs and libraries that are known for unwinding and symbolizing.",
	},
	[TABLE_BYTES] = {
		.name = "cpulens_profile_unwind_table_bytes",
		.type = METRIC_GAUGE,
		.help = "Kernel memory that their unwind tables take.",
	},
	[PROBE_CPU] = {
		.name = "cpulens_probe_cpu_seconds_total",
		.type = METRIC_COUNTER,
		.help = "CPU time inside the BPF probes, which the watched threads pay: in taking each type's samples, and in timing waits (scheduler).",
		.labels = { "probe" },
	},
	[PROBE_MEMORY] = {
		.name = "cpulens_probe_memory_bytes",
		.type = METRIC_GAUGE,
		.help = "Kernel memory of the BPF maps and programs, with the unwind tables. Before Linux 6.4, the most that they could take.",
	},
	[WORKER_CPU] = {
		.name = "cpulens_worker_cpu_seconds_total",
		.type = METRIC_COUNTER,
		.help = "CPU time that the worker processes have used, which is not in process_cpu_seconds_total.",
	},
	[WORKER_MEMORY] = {
		.name = "cpulens_worker_memory_bytes",
		.type = METRIC_GAUGE,
		.help = "The worker processes' resident memory, without files and the libraries that the daemon has too.",
	},
	{},
};

static const char *const qualities[STACK_QUALITIES] = {
	[STACK_COMPLETE] = "complete",
	[STACK_TRUNCATED] = "truncated",
	[STACK_BROKEN] = "broken",
};

static const char *const causes[LOSS_CAUSES] = {
	[LOSS_BUFFER_FULL] = "buffer_full",   [LOSS_TASK_STATE] = "task_state",
	[LOSS_PROBE_MISSED] = "probe_missed", [LOSS_STACK_LIMIT] = "stack_limit",
	[LOSS_WINDOW_FULL] = "window_full",   [LOSS_OVER_BUDGET] = "over_budget",
};

static void add_type(struct metric_sink *sink, const struct recorded_type *type,
		     const struct stream_counters *counters, const volatile struct control *control)
{
	const char *name = type->profile.name;

	for (int quality = 0; quality < STACK_QUALITIES; quality++)
		metric_add(sink, SAMPLES, METRIC_LABELS(name, qualities[quality]),
			   counters->samples[type->id][quality]);
	for (int cause = 0; cause < LOSS_CAUSES; cause++)
		metric_add(sink, LOST, METRIC_LABELS(name, causes[cause]),
			   counters->lost[type->id][cause]);
	metric_add(sink, PROBE_CPU, METRIC_LABELS(name), control->sampling_ns[type->id] / 1e9);
}

static void add_overhead(void *sink, const char *name, uint64_t cpu_ns)
{
	metric_add(sink, PROBE_CPU, METRIC_LABELS(name), cpu_ns / 1e9);
}

static void collect(void *recorder, struct metric_sink *sink)
{
	if (!recorder_is_running(recorder))
		return;

	const struct source_set *sources = recorder_sources(recorder);
	struct stacks *stacks = source_set_stacks(sources);
	struct stream_counters counters = stream_counters(recorder_stream(recorder));
	const struct input_usage *usage = &counters.usage;

	for (const struct recorded_type *const *type = source_set_types(sources); *type; type++)
		add_type(sink, *type, &counters, probes_control(stacks_probes(stacks)));
	source_set_read_overheads(sources, add_overhead, sink);
	for (int limit = 0; limit < LIMITS; limit++)
		metric_add(sink, LIMITS_REACHED, METRIC_LABELS(limit_name(limit)),
			   counters.limits[limit]);
	metric_add(sink, FILES, NULL, usage->files.files);
	metric_add(sink, TABLE_BYTES, NULL, usage->files.table_bytes);
	if (usage->probe_bytes)
		metric_add(sink, PROBE_MEMORY, NULL, usage->probe_bytes + usage->files.table_bytes);

	struct meter_reading workers = meter_read(stacks_meter(stacks));

	metric_add(sink, WORKER_CPU, NULL, workers.cpu_seconds);
	metric_add(sink, WORKER_MEMORY, NULL, workers.private_bytes);
}

const struct self_metrics recorder_metrics = {
	.families = families,
	.collect = collect,
};
