#include "exporter/model/event_facts.h"

const struct labels *event_holder(const struct event *stall)
{
	if (!event_n_causes(stall) || !event_has_relation(event_cause(stall, 0), RELATION_HELD_CPU))
		return NULL;
	return event_cause(stall, 0)->labels;
}

static bool is_only_a_marker(const struct stack *stack)
{
	return !stack || (stack->n_frames == 1 && !stack_is_whole(stack));
}

struct event_totals event_sum_samples(const struct event *event)
{
	struct event_totals totals = {};

	for (guint i = 0; event->samples && i < event->samples->len; i++) {
		const struct sample *sample = &g_array_index(event->samples, struct sample, i);

		totals.count += sample->count;
		totals.value += sample->value;
		if (!sample->count && is_only_a_marker(sample->stack))
			totals.unsampled_value += sample->value;
		else if (!sample->count)
			totals.stand_in_value += sample->value;
		totals.cpu_count += labels_get(sample->labels, LABEL_REASON)[0] ? 0 : sample->count;
	}
	return totals;
}
