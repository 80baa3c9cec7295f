#include "exporter/stacks/raw_samples.h"

#include <bpf/libbpf.h>

#include "exporter/stacks/program_labels.h"

#define MAX_RAW_SAMPLES (1 << 18)
#define TIMELINE_SAMPLES_PER_CPU 4096

/* Marks an origin that stands for the holder of the CPU, and not for a sample. */
#define HOLDER_TYPE SAMPLE_TYPES

struct raw_samples {
	struct probes *probes;
	struct cgroup_paths *cgroups;
	struct runtime_threads *threads;
	struct thread_contexts *contexts;
	struct program_labels *own_labels;
	GArray *added;
	GHashTable *labels; /* a cache of their labels, by struct origin */

	GArray *timeline;
	unsigned int n_cpus;
	struct {
		uint64_t taken, seen;
	} * recent; /* by CPU: counts of its `struct recent_samples` */
};

static guint origin_hash(gconstpointer origin)
{
	uint64_t words[sizeof(struct origin) / sizeof(uint64_t)], hash = 0;

	memcpy(words, origin, sizeof(words));
	for (size_t i = 0; i < G_N_ELEMENTS(words); i++)
		hash = hash_mix(hash, words[i]);
	return hash;
}

static gboolean origin_equal(gconstpointer a, gconstpointer b)
{
	return memcmp(a, b, sizeof(struct origin)) == 0;
}

static void raw_sample_clear(gpointer data)
{
	struct raw_sample *sample = data;

	labels_unref(sample->labels);
	labels_unref(sample->holder);
	trace_unref(sample->trace);
	g_clear_pointer(&sample->during, g_array_unref);
}

static GArray *array_new(void)
{
	GArray *array = g_array_new(false, false, sizeof(struct raw_sample));

	g_array_set_clear_func(array, raw_sample_clear);
	return array;
}

GArray *raw_samples_take(struct raw_samples *samples)
{
	GArray *added = samples->added;

	samples->added = array_new();
	g_hash_table_remove_all(samples->labels);
	return added;
}

struct raw_samples *raw_samples_new(struct probes *probes, struct cgroup_paths *cgroups,
				    struct runtime_threads *threads,
				    struct thread_contexts *contexts)
{
	struct raw_samples *samples = g_new0(struct raw_samples, 1);

	samples->probes = probes;
	samples->cgroups = cgroups;
	samples->threads = threads;
	samples->contexts = contexts;
	samples->own_labels =
		program_labels_new(&probes_control(probes)->limits_reached[LIMIT_PROGRAM_LABELS]);
	samples->labels = g_hash_table_new_full(origin_hash, origin_equal, g_free,
						(GDestroyNotify)labels_unref);
	samples->timeline = timeline_new();
	samples->n_cpus = libbpf_num_possible_cpus();
	samples->recent = g_malloc0_n(samples->n_cpus, sizeof(*samples->recent));
	raw_samples_take(samples);
	return samples;
}

void raw_samples_free(struct raw_samples *samples)
{
	if (!samples)
		return;
	program_labels_free(samples->own_labels);
	g_array_unref(samples->added);
	g_hash_table_unref(samples->labels);
	g_array_unref(samples->timeline);
	g_free(samples->recent);
	g_free(samples);
}

static struct labels *make_labels(struct raw_samples *samples, const struct origin *origin)
{
	struct label_number pid = label_number(origin->pid), tid = label_number(origin->tid);
	bool is_holder = origin->type == HOLDER_TYPE;
	const char *const *reasons =
		is_holder ? NULL : probes_type(samples->probes, origin->type)->reasons;

	AUTO(labels_unref)
	struct labels *labels = LABELS_NEW(
		{ LABEL_CGROUP, cgroup_paths_get(samples->cgroups, origin->cgroup_id) },
		{ LABEL_COMM, origin->comm },
		{ LABEL_THREAD, runtime_threads_name(samples->threads, origin) },
		{ LABEL_REASON, reasons ? reasons[origin->reason] : NULL }, { LABEL_PID, pid.text },
		{ LABEL_TID, tid.text }, { LABEL_RELATION, is_holder ? RELATION_HELD_CPU : NULL });

	if (!origin->labels_id)
		return labels_ref(labels);
	/* Most off-CPU time has no stack and so no labels, and a part would pass for the whole. */
	if (probes_type(samples->probes, origin->type)->is_in_scheduler)
		return program_labels_join_ids(samples->own_labels, origin, labels);
	return program_labels_join(samples->own_labels, origin, labels);
}

struct program_labels *raw_samples_own_labels(struct raw_samples *samples)
{
	return samples->own_labels;
}

struct labels *raw_samples_labels(struct raw_samples *samples, struct origin origin)
{
	origin.cpu = origin.site = 0;

	struct labels *labels = g_hash_table_lookup(samples->labels, &origin);

	if (!labels) {
		labels = make_labels(samples, &origin);
		g_hash_table_insert(samples->labels, g_memdup2(&origin, sizeof(origin)), labels);
	}
	return labels_ref(labels);
}

static struct labels *holder_labels(struct raw_samples *samples, const struct holder *holder)
{
	struct origin origin = { .cgroup_id = holder->cgroup_id,
				 .pid = holder->pid,
				 .type = HOLDER_TYPE };

	memcpy(origin.comm, holder->comm, sizeof(origin.comm));
	return holder->cgroup_id ? raw_samples_labels(samples, origin) : NULL;
}

static void append(struct raw_samples *samples, GArray *array, const struct origin *origin,
		   struct trace *trace, const struct count *count)
{
	struct raw_sample sample = {
		.type = probes_type(samples->probes, origin->type)->name,
		.origin = *origin,
		.labels = raw_samples_labels(samples, *origin),
		.trace = trace ? trace_ref(trace) : NULL,
		.count = *count,
		.holder = holder_labels(samples, &count->longest.holder),
	};

	g_array_append_val(array, sample);
}

void raw_samples_add(struct raw_samples *samples, const struct origin *origin, struct trace *trace,
		     const struct count *count)
{
	if (samples->added->len < MAX_RAW_SAMPLES)
		append(samples, samples->added, origin, trace, count);
	else
		probes_count_loss(samples->probes, origin->type, LOSS_WINDOW_FULL,
				  MAX(count->samples, 1));
}

void raw_samples_mark_recent(struct raw_samples *samples)
{
	const struct recent_samples *rings = probes_recent_samples(samples->probes);

	for (unsigned int cpu = 0; cpu < samples->n_cpus; cpu++)
		samples->recent[cpu].seen = __atomic_load_n(&rings[cpu].count, __ATOMIC_ACQUIRE);
}

static void add_timed(struct raw_samples *samples, const struct recent_sample *recent,
		      struct trace *trace)
{
	const struct profile_type *type = probes_type(samples->probes, recent->origin.type);
	struct timed_sample sample = {
		.time_ns = recent->time_ns,
		.value = recent->value,
		.type = type->name,
		.labels = raw_samples_labels(samples, recent->origin),
		.trace = trace_ref(trace),
		.tid = recent->origin.tid,
		.cpu = recent->origin.cpu,
		.is_tick = type->is_periodic,
	};

	g_array_append_val(samples->timeline, sample);
}

void raw_samples_take_recent(struct raw_samples *samples, struct trace_cache *traces,
			     int64_t now_ns)
{
	const struct recent_samples *rings = probes_recent_samples(samples->probes);
	guint first_new = samples->timeline->len;

	for (unsigned int cpu = 0; cpu < samples->n_cpus; cpu++) {
		for (uint64_t n = samples->recent[cpu].taken; n < samples->recent[cpu].seen; n++) {
			struct recent_sample recent = rings[cpu].samples[n % RECENT_SAMPLES];

			__atomic_thread_fence(__ATOMIC_ACQUIRE);
			if (__atomic_load_n(&rings[cpu].count, __ATOMIC_RELAXED) - n >=
			    RECENT_SAMPLES) {
				probes_count_limit(samples->probes, LIMIT_CAUSES);
				continue;
			}

			struct trace *trace = trace_cache_use(traces, &recent.stack, now_ns);

			thread_contexts_note(samples->contexts, &recent.origin, now_ns);
			if (trace)
				add_timed(samples, &recent, trace);
		}
		samples->recent[cpu].taken = samples->recent[cpu].seen;
	}
	timeline_settle(samples->timeline, first_new, samples->n_cpus * TIMELINE_SAMPLES_PER_CPU);
}

const GArray *raw_samples_timeline(const struct raw_samples *samples)
{
	return samples->timeline;
}

static GArray *samples_during(const struct raw_samples *samples, const struct raw_sample *raw)
{
	struct timeline_range range = timeline_between(
		samples->timeline, raw->count.longest.start_ns, raw->count.longest.end_ns);
	GArray *during = array_new();

	for (const struct timed_sample *timed = range.first; timed < range.end; timed++) {
		if (timed->tid != raw->origin.tid || !timed->is_tick)
			continue;

		struct raw_sample sample = {
			.type = timed->type,
			.origin.cpu = timed->cpu,
			.labels = labels_ref(timed->labels),
			.trace = trace_ref(timed->trace),
			.count = { .samples = 1, .value = timed->value },
		};

		g_array_append_val(during, sample);
	}
	return during;
}

void raw_samples_add_during(struct raw_samples *samples)
{
	for (guint i = 0; i < samples->added->len; i++) {
		struct raw_sample *raw = &g_array_index(samples->added, struct raw_sample, i);

		if (raw->count.longest.start_ns && raw->count.longest.end_ns)
			raw->during = samples_during(samples, raw);
	}
}
