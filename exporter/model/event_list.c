#include "exporter/model/event_list.h"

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

void event_list_offer(struct event_list *list, const struct event *event)
{
	const struct selection *selection = list->selection;
	guint i = list->events->len;

	if (!event_list_wants(list, event) || (selection && !has_selected_stack(event, selection)))
		return;
	for (; i > 0; i--) {
		int order = event_compare(&g_array_index(list->events, struct event, i - 1), event);

		if (order == 0)
			return;
		if (order < 0)
			break;
	}

	struct event copy = event_copy(event);

	if (list->drops_stacks) {
		g_clear_pointer(&copy.stack, stack_unref);
		g_clear_pointer(&copy.samples, g_array_unref);
	}
	g_array_insert_val(list->events, i, copy);
	if (list->events->len > list->limit)
		g_array_remove_index(list->events, list->limit);
}

void event_list_add_window(struct event_list *list, const struct window *window)
{
	for (guint i = 0; i < window->events->len; i++)
		event_list_offer(list, &g_array_index(window->events, struct event, i));
}
