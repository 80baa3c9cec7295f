#include "exporter/recorder/slice.h"

void slice_free(struct slice *slice)
{
	g_array_unref(slice->samples);
	g_free(slice);
}

bool slice_is_ready(struct slice *slice, const struct input *input)
{
	const struct raw_sample *samples = (void *)slice->samples->data;

	for (; slice->n_ready < slice->samples->len; slice->n_ready++)
		if (!input->is_ready(input->context, samples[slice->n_ready].trace))
			return false;
	return true;
}

struct sample slice_sample(const struct raw_sample *raw, struct stack *stack)
{
	return (struct sample){
		.type = raw->type,
		.labels = raw->labels,
		.stack = stack,
		.count = raw->count.samples,
		.value = raw->count.value,
		.objects = raw->count.objects,
		.cpu = raw->cpu,
	};
}
