#include "exporter/recorder/slice.h"

void slice_free(struct slice *slice)
{
	g_array_unref(slice->samples);
	g_free(slice);
}

bool slice_is_ready(struct slice *slice, const struct input *input)
{
	const struct raw_sample *samples = (void *)slice->samples->data;

	for (; slice->n_ready < slice->samples->len; slice->n_ready++) {
		struct trace *trace = samples[slice->n_ready].trace;

		if (trace && !input->is_ready(input->context, trace))
			return false;
	}
	return true;
}

static void add_sample(GArray *samples, const struct raw_sample *raw, const struct input *input)
{
	struct sample sample = {
		.type = raw->type,
		.labels = labels_ref(raw->labels),
		.stack = input->symbolize(input->context, raw->trace),
		.count = raw->count.samples,
		.value = raw->count.value,
		.objects = raw->count.objects,
		.cpu = raw->origin.cpu,
	};

	g_array_append_val(samples, sample);
}

static void add_input(GArray *inputs, const struct raw_sample *raw, const struct input *input)
{
	struct digest_input added = {
		.raw = raw,
		.stack = raw->trace ? input->symbolize(input->context, raw->trace) : NULL,
		.during = raw->during ? samples_new() : NULL,
	};

	for (guint i = 0; raw->during && i < raw->during->len; i++)
		add_sample(added.during, &g_array_index(raw->during, struct raw_sample, i), input);
	g_array_append_val(inputs, added);
}

static void digest_input_clear(gpointer data)
{
	struct digest_input *input = data;

	stack_unref(input->stack);
	g_clear_pointer(&input->during, g_array_unref);
}

struct window *slice_digest(const struct slice *slice, const struct input *input,
			    const struct recorded_type *type, bool is_final)
{
	struct window *result = window_new(slice->cut.span.from_ns, slice->cut.span.to_ns);
	g_autoptr(GArray) inputs = g_array_new(false, false, sizeof(struct digest_input));

	g_array_set_clear_func(inputs, digest_input_clear);
	for (guint i = 0; i < slice->samples->len; i++) {
		const struct raw_sample *raw = &g_array_index(slice->samples, struct raw_sample, i);

		if (raw->origin.type != type->id)
			continue;
		if (type->source->digest)
			add_input(inputs, raw, input);
		else
			add_sample(result->samples, raw, input);
	}
	if (type->source->digest)
		type->source->digest(type->state, &(struct digest){ &slice->cut, type->profile.name,
								    inputs, is_final, result });
	return result;
}
