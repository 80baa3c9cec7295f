#include "exporter/formats/pull.h"

#include <string.h>

#include "exporter/base/gzip.h"
#include "exporter/formats/pprof.h"

/* Merged sets of labels keep their reasons, so they can add a few more sets. */
#define KEPT_LABEL_SETS (PULL_MAX_LABEL_SETS * 9 / 10)

/* A profile's nodes or sets of labels, ranked by weight. Those ranked below `n_kept` are kept. */
struct ranking {
	uint32_t *ranks; /* by number, from 0; or NULL to keep all */
	uint32_t n_kept;
};

struct pruner {
	const struct profile *source;
	enum detail detail;
	struct ranking nodes; /* a caller ranks before its callees */
	struct ranking labels;
};

static bool is_kept(const struct ranking *ranking, uint32_t number)
{
	return !ranking->ranks || ranking->ranks[number] < ranking->n_kept;
}

static int compare_totals(const void *a, const void *b, void *totals)
{
	uint32_t x = *(const uint32_t *)a, y = *(const uint32_t *)b;
	uint64_t x_total = ((uint64_t *)totals)[x], y_total = ((uint64_t *)totals)[y];

	if (x_total != y_total)
		return x_total > y_total ? -1 : 1;
	return (x > y) - (x < y);
}

/* Ranks the numbers from 1 to `count` by their totals. In a tie the lower number comes first. */
static uint32_t *rank_totals(uint64_t *totals, uint32_t count)
{
	uint32_t *ranks = g_new0(uint32_t, count + 1);
	g_autofree uint32_t *order = g_new(uint32_t, count);

	for (uint32_t i = 0; i < count; i++)
		order[i] = i + 1;
	qsort_r(order, count, sizeof(*order), compare_totals, totals);
	for (uint32_t rank = 0; rank < count; rank++)
		ranks[order[rank]] = rank;
	return ranks;
}

/* Relies on a caller having a lower number than its callees. */
static uint32_t *rank_nodes(const struct profile *profile)
{
	g_autofree uint64_t *totals = g_new0(uint64_t, profile->nodes.count + 1);

	for (uint32_t number = 1; number <= profile->samples.count; number++) {
		struct profile_sample sample = profile_sample(profile, number);

		totals[sample.node] += sample.value;
	}
	for (uint32_t node = profile->nodes.count; node > 0; node--)
		totals[profile_caller(profile, node)] += totals[node];
	return rank_totals(totals, profile->nodes.count);
}

static uint32_t *rank_labels(const struct profile *profile)
{
	g_autofree uint64_t *totals = g_new0(uint64_t, profile->labels->len);

	for (uint32_t number = 1; number <= profile->samples.count; number++) {
		struct profile_sample sample = profile_sample(profile, number);

		totals[sample.labels_number] += sample.value;
	}
	return rank_totals(totals, profile->labels->len - 1);
}

static bool is_too_long(const struct label *label)
{
	return strlen(label->value) > PULL_MAX_LABEL_BYTES;
}

/*
 * The labels by which a server tells series apart, so without the numbers. A value that is too long
 * is omitted. Of a set that is not kept, only the reason is left. A kept set retains the numbers by
 * which the optional `grouped` is grouped, since those are its root frames.
 */
static struct labels *series_labels(const struct labels *labels, bool kept,
				    const struct profile *grouped)
{
	struct label items[LABELS_MAX];

	for (uint32_t i = 0; i < labels->count; i++) {
		const struct label_key *known = label_key_find(labels->items[i].key);

		items[i] = labels->items[i];
		if (known && known->is_number)
			items[i].value =
				kept && grouped && profile_is_grouped_by(grouped, known->name) ?
					items[i].value :
					NULL;
		else if (kept ? is_too_long(&items[i]) : !g_str_equal(items[i].key, LABEL_REASON))
			items[i].value = FRAME_OMITTED;
	}
	return labels_new(items, labels->count);
}

/* A server refuses a whole profile for one odd key, and gives some keys a meaning of its own. */
static bool has_odd_key(const struct label *label)
{
	const char *key = label_own_key(label->key);

	return key && (!g_ascii_isalpha(key[0]) || g_str_equal(key, "service_name") ||
		       key[strspn(key, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_.")]);
}

static bool has_acceptable_labels(const struct profile *profile)
{
	g_autoptr(GHashTable) sets = g_hash_table_new_full(labels_hash, labels_equal,
							   (GDestroyNotify)labels_unref, NULL);

	for (uint32_t number = 1; number <= profile->samples.count; number++) {
		const struct labels *labels = profile_sample(profile, number).labels;

		for (uint32_t i = 0; i < labels->count; i++)
			if (is_too_long(&labels->items[i]) || has_odd_key(&labels->items[i]))
				return false;
		g_hash_table_add(sets, series_labels(labels, true, NULL));
		if (g_hash_table_size(sets) > PULL_MAX_LABEL_SETS)
			return false;
	}
	return true;
}

/*
 * Maps each node of the source to one of `copy`. Those that are not kept become a leaf
 * FRAME_OMITTED under their nearest caller that is kept.
 */
static uint32_t *copy_nodes(const struct pruner *pruner, struct profile *copy)
{
	const struct profile *source = pruner->source;
	AUTO(frame_unref) struct frame *omitted = frame_new_marker(FRAME_OMITTED);
	uint32_t omitted_number = profile_number_frame(copy, omitted);
	g_autofree uint32_t *frames = g_new0(uint32_t, source->frames->len);
	uint32_t *nodes = g_new0(uint32_t, source->nodes.count + 1);

	for (uint32_t node = 1; node <= source->nodes.count; node++) {
		uint32_t caller = profile_caller(source, node);
		uint32_t *frame = &frames[profile_frame_number(source, node)];

		if (is_kept(&pruner->nodes, node)) {
			*frame = *frame ?: profile_number_frame(copy, profile_frame(source, node));
			nodes[node] = profile_number_node(copy, nodes[caller], *frame);
		} else if (!caller || is_kept(&pruner->nodes, caller)) {
			nodes[node] = profile_number_node(copy, nodes[caller], omitted_number);
		} else {
			nodes[node] = nodes[caller];
		}
	}
	return nodes;
}

static void copy_samples(const struct pruner *pruner, const uint32_t *nodes, struct profile *copy)
{
	const struct profile *source = pruner->source;
	uint64_t omitted = 0;

	for (uint32_t number = 1; number <= source->samples.count; number++) {
		struct profile_sample sample = profile_sample(source, number);
		uint32_t node = nodes[sample.node];
		uint64_t overflow = copy->omitted;
		AUTO(labels_unref)
		struct labels *labels =
			pruner->detail == DETAIL_LINES ?
				labels_ref(sample.labels) :
				series_labels(sample.labels,
					      is_kept(&pruner->labels, sample.labels_number),
					      source);

		profile_add(copy, profile_number_labels(copy, labels), node, sample.count,
			    sample.value, sample.objects);
		if (copy->omitted > overflow ||
		    g_str_equal(profile_frame(copy, node)->lines[0].function, FRAME_OMITTED))
			omitted += sample.count;
	}
	copy->omitted = omitted;
}

/* A copy with less detail, and with the nodes and the labels that are kept. */
static struct profile *prune(const struct pruner *pruner)
{
	/* The source's samples have passed its filters, and lost the labels to pass them again. */
	static const struct selection everything = {};
	const struct profile *source = pruner->source;
	struct profile *copy = profile_new(&(struct profile_options){
		&everything, pruner->detail, source->options.group_by, .max_samples = UINT32_MAX });
	g_autofree uint32_t *nodes = copy_nodes(pruner, copy);

	copy_samples(pruner, nodes, copy);
	copy->type = source->type;
	copy->covered_ns = source->covered_ns;
	copy->period = source->period;
	copy->lost = source->lost;
	g_array_append_vals(copy->spans, source->spans->data, source->spans->len);
	return copy;
}

/* Returns NULL if the result would be past the limits. */
static GBytes *write_within_limits(const struct profile_answer *answer)
{
	if (answer->profile->samples.count > PULL_MAX_SAMPLES ||
	    !has_acceptable_labels(answer->profile))
		return NULL;

	g_autoptr(GString) plain = pprof_encode(answer);

	return plain->len <= PULL_MAX_BYTES ? gzip_compress(plain->str, plain->len) : NULL;
}

/* The answer's own remark, if any, and one on the labels that were merged. */
static char *make_remark(const struct profile_answer *answer, const struct profile *pruned)
{
	uint64_t merged = 0;

	for (uint32_t number = 1; number <= pruned->samples.count; number++) {
		struct profile_sample sample = profile_sample(pruned, number);

		if (g_str_equal(labels_get(sample.labels, LABEL_CGROUP), FRAME_OMITTED))
			merged += sample.count;
	}
	if (!merged)
		return g_strdup(answer->remark);
	return g_strdup_printf("%s%sLabels are too many or too long: %" G_GUINT64_FORMAT
			       " samples have the cgroup " FRAME_OMITTED ".",
			       answer->remark ?: "", answer->remark ? " " : "", merged);
}

static GBytes *write_pruned(const struct profile_answer *answer)
{
	/*
	 * Lines are dropped first, so that the ranking does not split a function's weight among
	 * them.
	 */
	AUTO(profile_free)
	struct profile *coarse =
		prune(&(struct pruner){ .source = answer->profile, .detail = DETAIL_FUNCTIONS });
	g_autofree uint32_t *node_ranks = rank_nodes(coarse), *label_ranks = rank_labels(coarse);
	struct pruner pruner = {
		coarse,
		DETAIL_FUNCTIONS,
		{ node_ranks, coarse->nodes.count },
		{ label_ranks,
		  has_acceptable_labels(coarse) ? PULL_MAX_LABEL_SETS : KEPT_LABEL_SETS },
	};

	for (;;) {
		AUTO(profile_free) struct profile *pruned = prune(&pruner);
		g_autofree char *remark = make_remark(answer, pruned);
		GBytes *bytes =
			write_within_limits(&(struct profile_answer){ .profile = pruned,
								      .stall = answer->stall,
								      .causes = answer->causes,
								      .coarsened = true,
								      .remark = remark });

		if (bytes)
			return bytes;
		/* Labels may take half of the room, so that long ones do not cost the whole tree.
		 */
		if (pruner.nodes.n_kept && pruned->label_bytes <= PULL_MAX_BYTES / 2)
			pruner.nodes.n_kept /= 2;
		else
			pruner.labels.n_kept /= 2;
	}
}

/* Returns NULL if that does not bring it within the limits. */
static GBytes *write_without_tids(const struct profile_answer *answer)
{
	const struct profile *profile = answer->profile;

	if (!profile_may_drop_tids(profile))
		return NULL;

	AUTO(profile_free)
	struct profile *copy = prune(&(struct pruner){ .source = profile, .detail = DETAIL_LINES });

	return write_within_limits(&(struct profile_answer){ .profile = copy,
							     .stall = answer->stall,
							     .causes = answer->causes,
							     .without_tids = true,
							     .remark = answer->remark });
}

static GBytes *pull_write(const struct profile_answer *answer)
{
	if (answer->base)
		return pprof_format.write(answer);
	return write_within_limits(answer) ?: write_without_tids(answer) ?: write_pruned(answer);
}

const struct profile_format pull_format = {
	.name = "pprof",
	.content_type = "application/octet-stream",
	.detail = DETAIL_FULL,
	.shows_self = true,
	.extension = "pb.gz",
	.write = pull_write,
};
