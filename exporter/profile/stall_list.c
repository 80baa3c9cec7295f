#include "exporter/profile/stall_list.h"

struct stall_list *stall_list_new(const struct selection *selection, struct span span,
				  unsigned int limit)
{
	struct stall_list *list = g_new(struct stall_list, 1);

	*list = (struct stall_list){ selection, span, limit,
				     g_array_new(false, false, sizeof(struct stall)),
				     .covered = spans_new() };
	g_array_set_clear_func(list->stalls, (GDestroyNotify)stall_clear);
	return list;
}

void stall_list_free(struct stall_list *list)
{
	if (!list)
		return;
	g_array_unref(list->stalls);
	g_array_unref(list->covered);
	g_free(list);
}

int64_t stall_list_threshold_ns(const struct stall_list *list)
{
	if (list->stalls->len < list->limit)
		return 0;
	return g_array_index(list->stalls, struct stall, list->limit - 1).duration_ns;
}

bool stall_list_wants(const struct stall_list *list, const struct stall *stall)
{
	return stall->duration_ns >= stall_list_threshold_ns(list) &&
	       span_holds(list->span, stall->end_ns) &&
	       selection_has_labels(list->selection, stall->labels);
}

static bool has_build_id(const struct stack *stack, const struct selection *selection)
{
	for (uint32_t i = 0; i < stack->n_frames; i++)
		if (selection_has_build_id(selection, stack->frames[i]->build_id))
			return true;
	return false;
}

void stall_list_offer(struct stall_list *list, const struct stall *stall)
{
	const struct selection *selection = list->selection;
	guint i = list->stalls->len;

	if (!stall_list_wants(list, stall) ||
	    (selection->build_id && !has_build_id(stall->stack, selection)))
		return;
	for (; i > 0; i--) {
		int order = stall_compare(&g_array_index(list->stalls, struct stall, i - 1), stall);

		if (order == 0)
			return;
		if (order < 0)
			break;
	}

	struct stall copy = stall_copy(stall);

	if (list->drops_stacks)
		g_clear_pointer(&copy.stack, stack_unref);
	g_array_insert_val(list->stalls, i, copy);
	if (list->stalls->len > list->limit)
		g_array_remove_index(list->stalls, list->limit);
}

void stall_list_add_window(struct stall_list *list, const struct window *window)
{
	for (guint i = 0; i < window->stalls->len; i++)
		stall_list_offer(list, &g_array_index(window->stalls, struct stall, i));
}
