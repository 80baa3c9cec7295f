#include "exporter/model/event.h"

#include "exporter/model/reason.h"

struct event event_copy(const struct event *event)
{
	labels_ref(event->labels);
	if (event->stack)
		stack_ref(event->stack);
	if (event->samples)
		g_array_ref(event->samples);
	if (event->causes)
		g_array_ref(event->causes);
	return *event;
}

void event_clear(struct event *event)
{
	g_clear_pointer(&event->labels, labels_unref);
	g_clear_pointer(&event->stack, stack_unref);
	g_clear_pointer(&event->samples, g_array_unref);
	g_clear_pointer(&event->causes, g_array_unref);
}

GArray *events_new(void)
{
	GArray *events = g_array_new(false, true, sizeof(struct event));

	g_array_set_clear_func(events, (GDestroyNotify)event_clear);
	return events;
}

int event_compare(const void *a, const void *b)
{
	const struct event *x = a, *y = b;

	if (x->duration_ns != y->duration_ns)
		return x->duration_ns > y->duration_ns ? -1 : 1;
	if (x->end_ns != y->end_ns)
		return x->end_ns > y->end_ns ? -1 : 1;
	return (x->tid > y->tid) - (x->tid < y->tid);
}

bool event_is_busy(const struct event *event)
{
	return event->labels &&
	       g_str_equal(labels_get(event->labels, LABEL_REASON), REASON_NAME_BUSY);
}

void event_add_cause(struct event *event, struct labels *labels)
{
	struct event cause = { .end_ns = event->end_ns, .labels = labels };

	event->causes = event->causes ?: events_new();
	g_array_append_val(event->causes, cause);
}

const struct labels *event_find_cause(const struct event *event, const char *relation)
{
	for (guint i = 0; event->causes && i < event->causes->len; i++) {
		const struct labels *labels = g_array_index(event->causes, struct event, i).labels;

		if (g_str_equal(labels_get(labels, LABEL_RELATION), relation))
			return labels;
	}
	return NULL;
}

void event_unshare(struct event *event)
{
	g_autoptr(GArray) samples = event->samples, causes = event->causes;

	event->samples = samples ? samples_new() : NULL;
	for (guint i = 0; samples && i < samples->len; i++)
		samples_append(event->samples, &g_array_index(samples, struct sample, i));
	event->causes = causes ? events_new() : NULL;
	for (guint i = 0; causes && i < causes->len; i++) {
		struct event cause = event_copy(&g_array_index(causes, struct event, i));

		g_array_append_val(event->causes, cause);
	}
}
