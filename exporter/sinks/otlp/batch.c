#include "exporter/sinks/otlp/batch.h"

#include <string.h>

#include "exporter/base/sorted.h"
#include "exporter/model/trace_ids.h"
#include "exporter/sources/types.h"

static int compare_label(const struct sample *a, const struct sample *b, const char *key)
{
	return strcmp(labels_get(a->labels, key), labels_get(b->labels, key));
}

static int compare_resources(const struct sample *a, const struct sample *b)
{
	if (a->labels == b->labels)
		return 0;
	return compare_label(a, b, LABEL_CGROUP) ?: compare_label(a, b, LABEL_COMM);
}

bool otlp_same_resource(const struct sample *a, const struct sample *b)
{
	return compare_resources(a, b) == 0;
}

static int compare_labels(const struct labels *a, const struct labels *b)
{
	int order = COMPARE(a->count, b->count);

	for (uint32_t i = 0; !order && a != b && i < a->count; i++)
		order = strcmp(a->items[i].key, b->items[i].key) ?:
				strcmp(a->items[i].value, b->items[i].value);
	return order;
}

static int compare_lines(const struct frame_line *a, const struct frame_line *b)
{
	return COMPARE(a->line, b->line)		     ?:
		       COMPARE(a->start_line, b->start_line) ?:
		       strcmp(a->function, b->function)	     ?:
							       strcmp(a->file, b->file);
}

static int compare_frames(const struct frame *a, const struct frame *b)
{
	if (a == b)
		return 0;

	int order = COMPARE(a->offset, b->offset) ?: COMPARE(a->n_lines, b->n_lines);

	for (uint32_t i = 0; !order && i < a->n_lines; i++)
		order = compare_lines(&a->lines[i], &b->lines[i]);
	order = order ?: strcmp(a->mapping, b->mapping);
	order = order ?: strcmp(a->build_id, b->build_id);
	return order ?: strcmp(a->kind, b->kind);
}

static int compare_samples(const void *x, const void *y)
{
	const struct sample *a = x, *b = y;
	int order = compare_resources(a, b) ?: strcmp(a->type, b->type);

	order = order ?: compare_labels(a->labels, b->labels);
	order = order ?: COMPARE(a->stack->n_frames, b->stack->n_frames);
	for (uint32_t i = 0; !order && i < a->stack->n_frames; i++)
		order = compare_frames(a->stack->frames[i], b->stack->frames[i]);
	return order;
}

static bool is_profile(const char *name)
{
	struct profile_type type;

	profile_type_find(name, &type);
	return !type.is_measure;
}

GArray *otlp_batch_new(const struct window *window)
{
	g_autoptr(GArray) all = window_samples_with_ids(window);
	g_autoptr(GHashTable) sums = sample_sums_new();
	GArray *batch = samples_new();

	for (guint i = 0; i < all->len; i++) {
		struct sample sample = g_array_index(all, struct sample, i);

		sample.cpu = 0;
		if (sample.value && is_profile(sample.type))
			sample_sums_add(sums, &sample, G_MAXUINT);
	}
	sample_sums_list(sums, batch);
	g_array_sort(batch, compare_samples);
	return batch;
}
