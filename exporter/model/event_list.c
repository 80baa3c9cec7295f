#include "exporter/model/event_list.h"

#include "exporter/model/event_facts.h"

struct event_list *event_list_new(const struct selection *selection, struct span span,
				  unsigned int limit)
{
	struct event_list *list = g_new(struct event_list, 1);

	*list = (struct event_list){ selection, span, limit, events_new(), .covered = spans_new() };
	return list;
}

void event_list_free(struct event_list *list)
{
	if (!list)
		return;
	g_array_unref(list->events);
	g_array_unref(list->covered);
	g_free(list);
}

int64_t event_list_threshold_ns(const struct event_list *list)
{
	if (list->events->len < list->limit)
		return 0;
	return g_array_index(list->events, struct event, list->limit - 1).duration_ns;
}

bool event_list_wants(const struct event_list *list, const struct event *event)
{
	const struct selection *selection = list->selection;

	if (event->duration_ns < event_list_threshold_ns(list) ||
	    !span_holds(list->span, event->end_ns))
		return false;
	return !selection || selection_has_event(selection, event);
}

/* By its own stack, or by that of any of its samples. */
static bool has_selected_stack(const struct event *event, const struct selection *selection)
{
	if (selection_has_stack(selection, event->stack))
		return true;
	for (guint i = 0; event->samples && i < event->samples->len; i++)
		if (selection_has_stack(selection,
					g_array_index(event->samples, struct sample, i).stack))
			return true;
	return false;
}

/* Two waits in a row can seem to overlap a little, since an end is moved to fit its window. */
static bool is_same_wait(const struct event *a, const struct event *b)
{
	if (a->tid != b->tid || !(event_has(a, LABEL_ONGOING) || event_has(b, LABEL_ONGOING)))
		return false;

	struct span both = span_intersect(event_span(a), event_span(b));

	return !span_empty(both) &&
	       both.to_ns - both.from_ns > MIN(a->duration_ns, b->duration_ns) / 2;
}

static bool is_later_entry(const struct event *a, const struct event *b)
{
	return a->end_ns != b->end_ns ? a->end_ns > b->end_ns : !event_has(a, LABEL_ONGOING);
}

/* Removes the earlier entries of the same wait. Returns false if the list has a later one. */
static bool supersede(struct event_list *list, const struct event *event)
{
	for (guint i = list->events->len; i > 0; i--) {
		const struct event *listed = &g_array_index(list->events, struct event, i - 1);

		if (!is_same_wait(listed, event))
			continue;
		if (!is_later_entry(event, listed))
			return false;
		g_array_remove_index(list->events, i - 1);
	}
	return true;
}

static struct event copy_head(const struct event *event)
{
	struct event copy = *event;

	labels_ref(copy.labels);
	copy.stack = NULL;
	copy.samples = copy.causes = NULL;
	return copy;
}

static struct event copy_without_stacks(const struct event *event)
{
	struct event copy = copy_head(event);

	for (unsigned int i = 0; i < event_n_causes(event); i++) {
		const struct event *whole = event_cause(event, i);
		struct event cause = copy_head(whole);

		if (whole->stack || event_has_samples(whole))
			cause.samples = samples_new();
		if (event_has_samples(whole)) {
			struct sample sum = { .labels = labels_ref(whole->labels),
					      .count = event_sum_samples(whole).count };

			g_array_append_val(cause.samples, sum);
		}
		copy.causes = g_array_append_val(copy.causes ?: events_new(), cause);
	}
	return copy;
}

void event_list_offer(struct event_list *list, const struct event *event)
{
	const struct selection *selection = list->selection;

	if (!event_list_wants(list, event) || (selection && !has_selected_stack(event, selection)))
		return;
	if (list->joins_ongoing && !supersede(list, event))
		return;

	guint i = list->events->len;

	for (; i > 0; i--) {
		int order = event_compare(&g_array_index(list->events, struct event, i - 1), event);

		if (order == 0)
			return;
		if (order < 0)
			break;
	}

	struct event copy = list->drops_stacks ? copy_without_stacks(event) : event_copy(event);

	g_array_insert_val(list->events, i, copy);
	if (list->events->len > list->limit)
		g_array_remove_index(list->events, list->limit);
}

void event_list_add_window(struct event_list *list, const struct window *window)
{
	for (guint i = 0; i < window->events->len; i++)
		event_list_offer(list, &g_array_index(window->events, struct event, i));
}
