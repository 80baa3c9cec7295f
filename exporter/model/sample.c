#include "exporter/model/sample.h"

struct sample sample_copy(const struct sample *sample)
{
	labels_ref(sample->labels);
	stack_ref(sample->stack);
	return *sample;
}

void sample_clear(struct sample *sample)
{
	labels_unref(sample->labels);
	stack_unref(sample->stack);
}

GArray *samples_new(void)
{
	GArray *samples = g_array_new(false, true, sizeof(struct sample));

	g_array_set_clear_func(samples, (GDestroyNotify)sample_clear);
	return samples;
}

void samples_append(GArray *samples, const struct sample *sample)
{
	struct sample copy = sample_copy(sample);

	g_array_append_val(samples, copy);
}

static guint sample_hash(gconstpointer data)
{
	const struct sample *sample = data;

	return (sample->labels->hash + sample->cpu) * 31 + sample->stack->hash;
}

static gboolean sample_equal(gconstpointer a, gconstpointer b)
{
	const struct sample *x = a, *y = b;

	return x->cpu == y->cpu && (x->type == y->type || g_str_equal(x->type, y->type)) &&
	       labels_equal(x->labels, y->labels) && stack_equal(x->stack, y->stack);
}

static void sample_free(gpointer data)
{
	sample_clear(data);
	g_free(data);
}

GHashTable *sample_sums_new(void)
{
	return g_hash_table_new_full(sample_hash, sample_equal, sample_free, NULL);
}

bool sample_sums_add(GHashTable *sums, const struct sample *sample, guint max)
{
	struct sample *sum = g_hash_table_lookup(sums, sample);

	if (sum) {
		sum->count += sample->count;
		sum->value += sample->value;
		sum->objects += sample->objects;
		return true;
	}
	if (g_hash_table_size(sums) >= max)
		return false;
	sum = g_new(struct sample, 1);
	*sum = sample_copy(sample);
	return g_hash_table_add(sums, sum);
}

void sample_sums_list(GHashTable *sums, GArray *samples)
{
	GHashTableIter iterator;
	gpointer sum;

	g_hash_table_iter_init(&iterator, sums);
	while (g_hash_table_iter_next(&iterator, &sum, NULL))
		samples_append(samples, sum);
}
