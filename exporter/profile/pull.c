#include "exporter/profile/pull.h"

#include "exporter/base/gzip.h"
#include "exporter/profile/pprof.h"

/* A profile with the nodes of its call tree ranked by weight, so that it can be cut at any rank. */
struct pruner {
	const struct profile *source;
	uint32_t *ranks; /* by node, from 0. A caller ranks before its callees. */
};

static int compare_nodes(const void *a, const void *b, void *totals)
{
	uint32_t x = *(const uint32_t *)a, y = *(const uint32_t *)b;
	uint64_t x_total = ((uint64_t *)totals)[x], y_total = ((uint64_t *)totals)[y];

	if (x_total != y_total)
		return x_total > y_total ? -1 : 1;
	return (x > y) - (x < y);
}

/* Relies on a caller having a lower number than its callees. */
static uint32_t *rank_nodes(const struct profile *profile)
{
	uint32_t n_nodes = profile->nodes.count, *ranks = g_new0(uint32_t, n_nodes + 1);
	g_autofree uint64_t *totals = g_new0(uint64_t, n_nodes + 1);
	g_autofree uint32_t *order = g_new(uint32_t, n_nodes);

	for (uint32_t number = 1; number <= profile->samples.count; number++) {
		struct profile_sample sample = profile_sample(profile, number);

		totals[sample.node] += sample.value;
	}
	for (uint32_t node = n_nodes; node > 0; node--) {
		totals[profile_caller(profile, node)] += totals[node];
		order[node - 1] = node;
	}
	qsort_r(order, n_nodes, sizeof(*order), compare_nodes, totals);
	for (uint32_t rank = 0; rank < n_nodes; rank++)
		ranks[order[rank]] = rank;
	return ranks;
}

/*
 * Maps each node of the source to one of `copy`. Those past the first `n_kept` become a leaf
 * FRAME_OMITTED under their nearest caller that is kept.
 */
static uint32_t *copy_nodes(const struct pruner *pruner, uint32_t n_kept, struct profile *copy)
{
	const struct profile *source = pruner->source;
	AUTO(frame_unref) struct frame *omitted = frame_new_named("", FRAME_OMITTED);
	uint32_t omitted_number = profile_number_frame(copy, omitted);
	g_autofree uint32_t *frames = g_new0(uint32_t, source->frames->len);
	uint32_t *nodes = g_new0(uint32_t, source->nodes.count + 1);

	for (uint32_t node = 1; node <= source->nodes.count; node++) {
		uint32_t caller = profile_caller(source, node);
		uint32_t *frame = &frames[profile_frame_number(source, node)];

		if (pruner->ranks[node] < n_kept) {
			*frame = *frame ?: profile_number_frame(copy, profile_frame(source, node));
			nodes[node] = profile_number_node(copy, nodes[caller], *frame);
		} else if (!caller || pruner->ranks[caller] < n_kept) {
			nodes[node] = profile_number_node(copy, nodes[caller], omitted_number);
		} else {
			nodes[node] = nodes[caller];
		}
	}
	return nodes;
}

static void copy_samples(const struct profile *source, const uint32_t *nodes, struct profile *copy)
{
	uint64_t omitted = 0;

	for (uint32_t number = 1; number <= source->samples.count; number++) {
		struct profile_sample sample = profile_sample(source, number);
		uint32_t node = nodes[sample.node];
		uint64_t overflow = copy->omitted;
		struct labels labels = *sample.labels;

		labels.type = copy->options.selection->type;
		profile_add(copy, profile_number_labels(copy, &labels), node, sample.count,
			    sample.value, sample.objects);
		if (copy->omitted > overflow ||
		    g_str_equal(profile_frame(copy, node)->lines[0].function, FRAME_OMITTED))
			omitted += sample.count;
	}
	copy->omitted = omitted;
}

/* A copy with functions for frames, `n_kept` nodes, and at most `max_samples` samples. */
static struct profile *prune(const struct pruner *pruner, uint32_t n_kept, uint32_t max_samples)
{
	/* The source's samples have passed its filters, and lost the labels to pass them again. */
	static const struct selection everything = { .type = "" };
	const struct profile *source = pruner->source;
	struct profile *copy = profile_new(&(struct profile_options){ &everything, DETAIL_FUNCTIONS,
								      source->options.group_by,
								      .max_samples = max_samples });
	g_autofree uint32_t *nodes = copy_nodes(pruner, n_kept, copy);

	copy_samples(source, nodes, copy);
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
	if (answer->profile->samples.count > PULL_MAX_SAMPLES)
		return NULL;

	g_autoptr(GString) plain = pprof_encode(answer);

	return plain->len <= PULL_MAX_BYTES ? gzip_compress(plain->str, plain->len) : NULL;
}

static GBytes *write_pruned(const struct profile_answer *answer)
{
	/* Lines go first, so that a function's weight is not split among them in the ranking. */
	g_autofree uint32_t *all_kept = g_new0(uint32_t, answer->profile->nodes.count + 1);
	AUTO(profile_free)
	struct profile *coarse =
		prune(&(struct pruner){ answer->profile, all_kept }, 1, UINT32_MAX);
	g_autofree uint32_t *ranks = rank_nodes(coarse);
	uint32_t n_kept = coarse->nodes.count, max_samples = coarse->samples.count + 1;

	for (;;) {
		AUTO(profile_free)
		struct profile *pruned =
			prune(&(struct pruner){ coarse, ranks }, n_kept, max_samples);
		GBytes *bytes =
			write_within_limits(&(struct profile_answer){ .profile = pruned,
								      .stall = answer->stall,
								      .coarsened = true,
								      .remark = answer->remark });

		if (bytes)
			return bytes;
		/* With no tree left, it is the labels that are too many or too long. */
		if (n_kept)
			n_kept /= 2;
		else
			max_samples /= 2;
	}
}

static GBytes *pull_write(const struct profile_answer *answer)
{
	if (answer->base)
		return pprof_format.write(answer);
	return write_within_limits(answer) ?: write_pruned(answer);
}

const struct profile_format pull_format = {
	.name = "pprof",
	.content_type = "application/octet-stream",
	.detail = DETAIL_FULL,
	.write = pull_write,
};
