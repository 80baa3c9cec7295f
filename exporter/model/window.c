#include "exporter/model/window.h"

struct window *window_new(int64_t start_ns, int64_t end_ns)
{
	struct window *window = g_atomic_rc_box_new0(struct window);

	window->start_ns = start_ns;
	window->end_ns = end_ns;
	window->types = g_array_new(false, true, sizeof(struct window_type));
	window->samples = samples_new();
	window->traced = samples_new();
	window->events = events_new();
	return window;
}

struct window *window_ref(struct window *window)
{
	return g_atomic_rc_box_acquire(window);
}

static void window_clear(gpointer data)
{
	struct window *window = data;

	g_array_unref(window->types);
	g_array_unref(window->samples);
	g_array_unref(window->traced);
	g_array_unref(window->events);
}

void window_unref(struct window *window)
{
	if (window)
		g_atomic_rc_box_release_full(window, window_clear);
}
