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
