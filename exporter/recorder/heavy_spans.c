#include "exporter/recorder/heavy_spans.h"

#include "exporter/base/clock.h"
#include "exporter/base/hash.h"
#include "exporter/base/sorted.h"

#define RATION_NS (10 * NS_PER_SECOND)

struct traced_span {
	uint64_t weight; /* mostly nanoseconds, on and off the CPU */
	GPtrArray *samples;
};

static void traced_span_free(gpointer span)
{
	g_ptr_array_unref(((struct traced_span *)span)->samples);
	g_free(span);
}

static int heavier_first(const void *a, const void *b)
{
	const struct traced_span *x = *(void **)a, *y = *(void **)b;

	return COMPARE(y->weight, x->weight);
}

static GPtrArray *group_by_span(GHashTable *traced)
{
	g_autoptr(GHashTable) by_ids =
		g_hash_table_new_full(hash_table_text, g_str_equal, g_free, NULL);
	GPtrArray *spans = g_ptr_array_new_with_free_func(traced_span_free);
	GHashTableIter iterator;
	struct sample *sample;

	g_hash_table_iter_init(&iterator, traced);
	while (g_hash_table_iter_next(&iterator, (gpointer *)&sample, NULL)) {
		g_autofree char *ids = g_strconcat(labels_get(sample->labels, LABEL_TRACE_ID),
						   labels_get(sample->labels, LABEL_SPAN_ID), NULL);
		struct traced_span *span = g_hash_table_lookup(by_ids, ids);

		if (!span) {
			span = g_new(struct traced_span, 1);
			*span = (struct traced_span){ .samples = g_ptr_array_new() };
			g_hash_table_insert(by_ids, g_steal_pointer(&ids), span);
			g_ptr_array_add(spans, span);
		}
		span->weight += sample->value;
		g_ptr_array_add(span->samples, sample);
	}
	return spans;
}

void heavy_spans_keep(GHashTable *traced, struct window *window)
{
	g_autoptr(GPtrArray) spans = group_by_span(traced);
	guint n_rations = MAX((window->end_ns - window->start_ns) / RATION_NS, 1);

	g_ptr_array_sort(spans, heavier_first);
	for (guint i = 0; i < MIN(spans->len, n_rations * MAX_SPANS); i++) {
		const GPtrArray *samples = ((struct traced_span *)spans->pdata[i])->samples;

		if (window->traced->len + samples->len > n_rations * MAX_SPAN_SAMPLES)
			continue;
		for (guint j = 0; j < samples->len; j++)
			samples_append(window->traced, samples->pdata[j]);
	}
}
