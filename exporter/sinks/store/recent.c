#include "exporter/sinks/store/recent.h"

/* What malloc, the reference count and a hash table's slot add to an object, roughly. */
#define OVERHEAD_BYTES 72
#define EMPTY_WINDOW_BYTES 640

static size_t bytes_of(void *object)
{
	return g_atomic_rc_box_get_size(object) + OVERHEAD_BYTES;
}

struct recent *recent_new(void)
{
	struct recent *recent = g_new0(struct recent, 1);

	/* Each maps an object to the number of its users, who hold the references. */
	recent->stacks = g_hash_table_new(stack_hash, stack_equal);
	recent->frames = g_hash_table_new(frame_hash, frame_equal);
	recent->labels = g_hash_table_new(labels_hash, labels_equal);
	return recent;
}

void recent_free(struct recent *recent)
{
	while (recent->windows.length)
		recent_drop_oldest(recent);
	g_hash_table_unref(recent->stacks);
	g_hash_table_unref(recent->frames);
	g_hash_table_unref(recent->labels);
	g_free(recent);
}

/* Counts one more user of `object`, or of the equal one that is there. Returns a new reference. */
static void *share(struct recent *recent, GHashTable *table, void *object)
{
	gpointer users = NULL, shared;

	if (!g_hash_table_lookup_extended(table, object, &shared, &users)) {
		shared = object;
		recent->bytes += bytes_of(object);
	}
	g_hash_table_insert(table, shared, GUINT_TO_POINTER(GPOINTER_TO_UINT(users) + 1));
	return g_atomic_rc_box_acquire(shared);
}

/* Counts one user less, and returns whether that was the last. */
static bool release(struct recent *recent, GHashTable *table, void *object)
{
	guint users = GPOINTER_TO_UINT(g_hash_table_lookup(table, object)) - 1;

	if (users) {
		g_hash_table_insert(table, object, GUINT_TO_POINTER(users));
		return false;
	}
	g_hash_table_remove(table, object);
	recent->bytes -= bytes_of(object);
	return true;
}

static struct stack *share_stack(struct recent *recent, struct stack *stack)
{
	if (g_hash_table_contains(recent->stacks, stack))
		return share(recent, recent->stacks, stack);

	g_autoptr(GPtrArray) frames = g_ptr_array_new();

	for (uint32_t i = 0; i < stack->n_frames; i++)
		g_ptr_array_add(frames, share(recent, recent->frames, stack->frames[i]));

	AUTO(stack_unref) struct stack *copy = stack_new((void *)frames->pdata, frames->len);

	return share(recent, recent->stacks, copy);
}

static void release_stack(struct recent *recent, struct stack *stack)
{
	if (release(recent, recent->stacks, stack))
		for (uint32_t i = 0; i < stack->n_frames; i++)
			release(recent, recent->frames, stack->frames[i]);
}

static void add_events(struct window *window, const GArray *events, struct span span)
{
	for (guint i = 0; i < events->len; i++) {
		struct event event = g_array_index(events, struct event, i);

		if (!span_holds(span, event.end_ns) ||
		    g_array_binary_search(window->events, &event, event_compare, NULL))
			continue;
		event = event_copy(&event);
		g_array_append_val(window->events, event);
		g_array_sort(window->events, event_compare);
	}
}

/* Replaces borrowed pointers with references. */
static void hold(struct recent *recent, bool shares, struct labels **labels, struct stack **stack)
{
	*labels = shares ? share(recent, recent->labels, *labels) : labels_ref(*labels);
	*stack = shares ? share_stack(recent, *stack) : stack_ref(*stack);
}

static struct window *copy_window(struct recent *recent, const struct window *window,
				  const GArray *more_events, bool shares)
{
	struct window *copy = window_new(window->start_ns, window->end_ns);

	g_array_append_vals(copy->types, window->types->data, window->types->len);
	g_array_append_vals(copy->samples, window->samples->data, window->samples->len);
	for (guint i = 0; i < window->traced->len; i++)
		samples_append(copy->traced, &g_array_index(window->traced, struct sample, i));
	add_events(copy, window->events, SPAN_ALL);
	add_events(copy, more_events, window_span(window));

	for (guint i = 0; i < copy->samples->len; i++) {
		struct sample *sample = &g_array_index(copy->samples, struct sample, i);

		hold(recent, shares, &sample->labels, &sample->stack);
	}
	return copy;
}

/* Frames are not counted: they are either shared, or in the recorder's cache. */
static size_t samples_bytes(const GArray *samples, bool shares)
{
	size_t bytes = samples ? samples->len * sizeof(struct sample) : 0;

	for (guint i = 0; samples && !shares && i < samples->len; i++) {
		const struct sample *sample = &g_array_index(samples, struct sample, i);

		bytes += bytes_of(sample->labels) + bytes_of(sample->stack);
	}
	return bytes;
}

/* A window has few events, so they share nothing. */
static size_t events_bytes(const GArray *events)
{
	size_t bytes = 0;

	for (guint i = 0; events && i < events->len; i++) {
		const struct event *event = &g_array_index(events, struct event, i);

		bytes += sizeof(*event) + bytes_of(event->labels) +
			 (event->stack ? bytes_of(event->stack) : 0) +
			 samples_bytes(event->samples, false) + events_bytes(event->causes);
	}
	return bytes;
}

void recent_add(struct recent *recent, struct window *window, const GArray *more_events,
		bool lasting)
{
	struct recent_window *entry = g_new0(struct recent_window, 1);

	entry->window = lasting || more_events->len ?
				copy_window(recent, window, more_events, lasting) :
				window_ref(window);
	entry->serial = ++recent->last_serial;
	entry->bytes = EMPTY_WINDOW_BYTES + samples_bytes(entry->window->samples, lasting) +
		       samples_bytes(entry->window->traced, false) +
		       events_bytes(entry->window->events);
	entry->shares = lasting;

	recent->bytes += entry->bytes;
	recent->length_ns += window->end_ns - window->start_ns;
	g_queue_push_tail(&recent->windows, entry);
}

void recent_drop_oldest(struct recent *recent)
{
	g_autofree struct recent_window *entry = g_queue_pop_head(&recent->windows);
	AUTO(window_unref) struct window *window = entry->window;

	for (guint i = 0; entry->shares && i < window->samples->len; i++) {
		const struct sample *sample = &g_array_index(window->samples, struct sample, i);

		release(recent, recent->labels, sample->labels);
		release_stack(recent, sample->stack);
	}
	recent->bytes -= entry->bytes;
	recent->length_ns -= window->end_ns - window->start_ns;
}
