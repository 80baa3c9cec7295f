#include "exporter/sources/offcpu/causes/tracer.h"

#include "exporter/sources/offcpu/verdicts/turn_profile.h"

#define MAX_REMEMBERED 4096
/* A wait that has ended is reported in the next slice, or after a retry in the one after. */
#define REMEMBERED_SLICES 3

/*
 * The causes of a wait in progress. A deadlock ends when its process is killed, which names nobody,
 * so the stall that has ended keeps these.
 */
struct remembered {
	uint64_t start_ns;
	uint64_t slice;
	GArray *causes;
	bool is_deadlock;
};

struct tracer {
	struct cause_tools tools;
	struct inquiry inquiry;
	struct blame *blame;
	struct blame_counter *counter;
	GHashTable *remembered; /* by tid */
	uint64_t n_slices;

	const struct digest *digest;
	GArray *lost;	/* struct lost_time */
	GArray *blamed; /* from samples_new() */
};

static void remembered_free(gpointer data)
{
	g_array_unref(((struct remembered *)data)->causes);
	g_free(data);
}

struct tracer *tracer_new(const struct cause_tools *tools, struct rules *rules,
			  const char *blame_type, struct blame_counter *counter)
{
	struct tracer *tracer = g_new(struct tracer, 1);

	*tracer = (struct tracer){
		.tools = *tools,
		.inquiry = { &tracer->tools, rules, .unsampled = unsampled_stack_new() },
		.blame = blame_new(blame_type),
		.counter = counter,
		.remembered = g_hash_table_new_full(NULL, NULL, NULL, remembered_free),
		.lost = g_array_new(false, false, sizeof(struct lost_time)),
		.blamed = samples_new(),
	};
	return tracer;
}

void tracer_free(struct tracer *tracer)
{
	if (!tracer)
		return;
	stack_unref(tracer->inquiry.unsampled);
	blame_free(tracer->blame);
	g_hash_table_unref(tracer->remembered);
	g_array_unref(tracer->lost);
	g_array_unref(tracer->blamed);
	g_free(tracer);
}

void tracer_begin(struct tracer *tracer, const struct digest *digest, struct behaviour *behaviour)
{
	tracer->digest = digest;
	tracer->inquiry.behaviour = behaviour;
	tracer->inquiry.wall_offset_ns = digest->cut->span.to_ns - digest->cut->monotonic_ns;
	for (guint i = 0; i < digest->inputs->len; i++) {
		const struct digest_input *input =
			&g_array_index(digest->inputs, struct digest_input, i);
		const struct raw_sample *raw = input->raw;

		if (input->stack && raw->count.longest.length_ns)
			evidence_add_stack(tracer->tools.evidence, raw->origin.tid,
					   raw->origin.site, raw_end_ns(raw), input->stack);
	}
}

static void remember(struct tracer *tracer, const struct raw_sample *raw,
		     const struct finding *finding)
{
	struct remembered entry = { raw->count.longest.start_ns, tracer->n_slices, finding->causes,
				    finding->is_deadlock };

	if (g_hash_table_size(tracer->remembered) >= MAX_REMEMBERED)
		return;
	g_array_ref(entry.causes);
	g_hash_table_insert(tracer->remembered, GUINT_TO_POINTER(raw->origin.tid),
			    g_memdup2(&entry, sizeof(entry)));
}

static void recall(const struct tracer *tracer, const struct raw_sample *raw,
		   struct finding *finding)
{
	const struct remembered *entry =
		g_hash_table_lookup(tracer->remembered, GUINT_TO_POINTER(raw->origin.tid));

	if (!entry || entry->start_ns != raw_end_ns(raw) - raw->count.longest.length_ns)
		return;
	finding->causes = g_array_ref(entry->causes);
	finding->is_deadlock = entry->is_deadlock;
}

void tracer_explain(struct tracer *tracer, const struct raw_sample *raw, enum wait_reason reason,
		    struct event *stall)
{
	struct finding finding = finding_make(&tracer->inquiry, raw, reason);
	AUTO(labels_unref) struct labels *labels = stall->labels;

	if (!finding.causes)
		recall(tracer, raw, &finding);
	else if (raw_is_ongoing(raw))
		remember(tracer, raw, &finding);
	stall->causes = g_steal_pointer(&finding.causes);
	stall->labels =
		LABELS_WITH(labels, { LABEL_DEVICE, finding.device }, { LABEL_PEER, finding.peer },
			    { LABEL_DEADLOCK, finding.is_deadlock ? LABEL_TRUE : NULL });
	finding_clear(&finding);
}

void tracer_add_lost_time(struct tracer *tracer, const struct lost_time *lost)
{
	labels_ref(lost->labels);
	g_array_append_vals(tracer->lost, lost, 1);
}

static gboolean is_forgotten(gpointer tid G_GNUC_UNUSED, gpointer entry, gpointer tracer)
{
	return ((struct remembered *)entry)->slice + REMEMBERED_SLICES <=
	       ((struct tracer *)tracer)->n_slices;
}

void tracer_end(struct tracer *tracer)
{
	const struct digest *digest = g_steal_pointer(&tracer->digest);

	g_array_set_size(tracer->blamed, 0);
	blame_divide(tracer->blame, &tracer->inquiry, tracer->lost, digest, tracer->blamed);
	for (guint i = 0; i < tracer->lost->len; i++)
		labels_unref(g_array_index(tracer->lost, struct lost_time, i).labels);
	g_array_set_size(tracer->lost, 0);
	g_clear_pointer(&tracer->inquiry.disk_writes, g_array_unref);
	if (!digest->is_final)
		return;
	blame_counter_add(tracer->counter, tracer->blamed);
	evidence_forget(tracer->tools.evidence, digest->cut->monotonic_ns);
	g_hash_table_foreach_remove(tracer->remembered, is_forgotten, tracer);
	tracer->n_slices++;
}

void tracer_take_blame(struct tracer *tracer, GArray *samples)
{
	gsize count;
	g_autofree struct sample *blamed = g_array_steal(tracer->blamed, &count);

	g_array_append_vals(samples, blamed, count);
}
