#include "exporter/stacks/raw_samples.h"

#define MAX_RAW_SAMPLES (1 << 18)

/* Marks an origin that stands for the holder of the CPU, and not for a sample. */
#define HOLDER_TYPE SAMPLE_TYPES

struct raw_samples {
	struct probes *probes;
	struct cgroup_paths *cgroups;
	GArray *added;
	GHashTable *labels; /* a cache of their labels, by struct origin */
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
}

GArray *raw_samples_take(struct raw_samples *samples)
{
	GArray *added = samples->added;

	samples->added = g_array_new(false, false, sizeof(struct raw_sample));
	g_array_set_clear_func(samples->added, raw_sample_clear);
	g_hash_table_remove_all(samples->labels);
	return added;
}

struct raw_samples *raw_samples_new(struct probes *probes, struct cgroup_paths *cgroups)
{
	struct raw_samples *samples = g_new0(struct raw_samples, 1);

	samples->probes = probes;
	samples->cgroups = cgroups;
	samples->labels = g_hash_table_new_full(origin_hash, origin_equal, g_free,
						(GDestroyNotify)labels_unref);
	raw_samples_take(samples);
	return samples;
}

void raw_samples_free(struct raw_samples *samples)
{
	if (!samples)
		return;
	g_array_unref(samples->added);
	g_hash_table_unref(samples->labels);
	g_free(samples);
}

static struct labels *make_labels(struct raw_samples *samples, const struct origin *origin)
{
	struct label_number pid = label_number(origin->pid);
	bool is_holder = origin->type == HOLDER_TYPE;
	const char *const *reasons =
		is_holder ? NULL : probes_type(samples->probes, origin->type)->reasons;

	return LABELS_NEW({ LABEL_CGROUP, cgroup_paths_get(samples->cgroups, origin->cgroup_id) },
			  { LABEL_COMM, origin->comm }, { LABEL_THREAD, origin->thread },
			  { LABEL_REASON, reasons ? reasons[origin->reason] : NULL },
			  { LABEL_PID, pid.text },
			  { LABEL_RELATION, is_holder ? RELATION_HELD_CPU : NULL });
}

static struct labels *labels_of(struct raw_samples *samples, struct origin origin)
{
	origin.cpu = 0;

	struct labels *labels = g_hash_table_lookup(samples->labels, &origin);

	if (!labels) {
		labels = make_labels(samples, &origin);
		g_hash_table_insert(samples->labels, g_memdup2(&origin, sizeof(origin)), labels);
	}
	return labels_ref(labels);
}

static struct labels *holder_labels(struct raw_samples *samples, const struct holder *holder)
{
	struct origin origin = { holder->cgroup_id, holder->pid, .type = HOLDER_TYPE };

	memcpy(origin.comm, holder->comm, sizeof(origin.comm));
	return holder->cgroup_id ? labels_of(samples, origin) : NULL;
}

void raw_samples_add(struct raw_samples *samples, const struct origin *origin, struct trace *trace,
		     const struct count *count)
{
	if (!trace || samples->added->len >= MAX_RAW_SAMPLES) {
		probes_count_loss(samples->probes, origin->type,
				  trace ? LOSS_WINDOW_FULL : LOSS_STACK_LIMIT, count->samples);
		return;
	}

	struct raw_sample sample = {
		.type = probes_type(samples->probes, origin->type)->name,
		.cpu = origin->cpu,
		.labels = labels_of(samples, *origin),
		.trace = trace_ref(trace),
		.count = *count,
		.holder = holder_labels(samples, &count->longest.holder),
	};

	g_array_append_val(samples->added, sample);
}
