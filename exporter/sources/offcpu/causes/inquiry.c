#include "exporter/sources/offcpu/causes/inquiry.h"

#include "exporter/base/sorted.h"
#include "exporter/sources/offcpu/verdicts/turn_profile.h"

struct event cause_new(const struct inquiry *inquiry, struct stretch stretch)
{
	return (struct event){ .end_ns = stretch.to_ns + inquiry->wall_offset_ns,
			       .duration_ns = stretch.weight_ns };
}

struct labels *inquiry_thread_labels(const struct inquiry *inquiry, const struct origin *origin,
				     bool is_target)
{
	AUTO(labels_unref)
	struct labels *labels = inquiry->tools->labels(inquiry->tools->context, origin);

	if (is_target)
		return LABELS_WITH(labels, { LABEL_REASON, NULL });
	return LABELS_WITH(labels, { LABEL_REASON, NULL }, { LABEL_THREAD, NULL },
			   { LABEL_TID, NULL });
}

void samples_add(GArray *samples, const struct sample *sample)
{
	for (guint i = 0; i < samples->len; i++) {
		struct sample *sum = &g_array_index(samples, struct sample, i);

		if (sum->type == sample->type && labels_equal(sum->labels, sample->labels) &&
		    stack_equal(sum->stack, sample->stack)) {
			sum->count += sample->count;
			sum->value += sample->value;
			return;
		}
	}

	struct sample copy = sample_copy(sample);

	g_array_append_val(samples, copy);
}

void samples_add_timed(GArray *samples, const struct inquiry *inquiry,
		       const struct timed_sample *timed, uint64_t value_ns, bool is_stand_in)
{
	const struct cause_tools *tools = inquiry->tools;
	struct sample sample = {
		.type = tools->cpu_type,
		.labels = timed->is_tick ? labels_ref(timed->labels) :
					   LABELS_WITH(timed->labels, { LABEL_REASON, NULL }),
		.stack = tools->symbolize(tools->context, timed->trace),
		.count = !is_stand_in,
		.value = value_ns,
		.cpu = timed->cpu,
	};

	samples_add(samples, &sample);
	sample_clear(&sample);
}

static int compare_values(const void *a, const void *b)
{
	return COMPARE(((const struct sample *)b)->value, ((const struct sample *)a)->value);
}

void samples_fit(GArray *samples, guint max_samples, uint64_t total_ns)
{
	double sum = 0;

	g_array_sort(samples, compare_values);
	g_array_set_size(samples, MIN(samples->len, max_samples));
	for (guint i = 0; i < samples->len; i++)
		sum += g_array_index(samples, struct sample, i).value;
	for (guint i = samples->len; i--;) {
		struct sample *sample = &g_array_index(samples, struct sample, i);

		sample->value = sum ? sample->value / sum * total_ns : 0;
		if (!sample->value)
			g_array_remove_index(samples, i);
	}
}

char *samples_function(const struct inquiry *inquiry, const GArray *samples)
{
	AUTO(stack_unref) struct stack *common = turn_common_stack(samples);

	return g_strdup(rules_match(inquiry->rules, common).function);
}

struct stack *inquiry_spell_stack(const struct inquiry *inquiry, const struct origin *thread,
				  const struct spell *spell, bool *ret_is_stand_in)
{
	struct stack *own = evidence_stack(inquiry->tools->evidence, thread->tid, spell);

	*ret_is_stand_in = !own;
	if (own)
		return stack_ref(own);
	return stack_ref(
		behaviour_usual_stack(inquiry->behaviour, thread->pid, thread->tid, spell->site) ?:
			inquiry->unsampled);
}
