#include "exporter/recorder/slice.h"

#include "exporter/base/clock.h"

void slice_free(struct slice *slice)
{
	g_array_unref(slice->samples);
	g_free(slice);
}

bool slice_is_ready(struct slice *slice, struct stacks *stacks)
{
	const struct raw_sample *samples = (void *)slice->samples->data;

	for (; slice->n_ready < slice->samples->len; slice->n_ready++)
		if (!stacks_is_ready(stacks, samples[slice->n_ready].trace))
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

void slice_add_to(const struct slice *slice, struct stacks *stacks, bool allocations,
		  struct tally *tally)
{
	for (guint i = 0; i < slice->samples->len; i++) {
		const struct raw_sample *raw = &g_array_index(slice->samples, struct raw_sample, i);

		if ((raw->trace->type == SAMPLE_ALLOC) != allocations)
			continue;

		AUTO(stack_unref) struct stack *stack = stacks_symbolize(stacks, raw->trace);
		struct sample sample = slice_sample(raw, stack);

		tally_add(tally, raw->trace->type, &sample);
	}
	for (int type = 0; type < SAMPLE_TYPES; type++)
		tally_add_loss(tally, type, slice->lost[type]);
}

struct event slice_stall(const struct slice *slice, const struct raw_sample *raw,
			 struct stack *stack)
{
	const struct span *span = &slice->span;
	int64_t end_ns = span->to_ns - (slice->cut_ns - (int64_t)raw->count.longest.end_ns);
	struct event stall = {
		.type = raw->type,
		/* A thread can be woken just before a cut, and be counted just after it. */
		.end_ns = MAX(MIN(end_ns, span->to_ns - NS_PER_MS), span->from_ns),
		.duration_ns = raw->count.longest.length_ns,
		.tid = raw->count.longest.tid,
		.cpu = raw->cpu,
		.labels = labels_ref(raw->labels),
		.stack = stack_ref(stack),
	};

	if (raw->holder)
		event_add_cause(&stall, labels_ref(raw->holder));
	return stall;
}
