#include "exporter/profile/window.h"

static void sample_clear(gpointer data)
{
	struct sample *sample = data;

	labels_unref(sample->labels);
	stack_unref(sample->stack);
}

int stall_compare(const void *a, const void *b)
{
	const struct stall *x = a, *y = b;

	if (x->duration_ns != y->duration_ns)
		return x->duration_ns > y->duration_ns ? -1 : 1;
	if (x->end_ns != y->end_ns)
		return x->end_ns > y->end_ns ? -1 : 1;
	return (x->tid > y->tid) - (x->tid < y->tid);
}

void stall_clear(struct stall *stall)
{
	labels_unref(stall->labels);
	stack_unref(stall->stack);
	labels_unref(stall->holder);
}

struct stall stall_copy(const struct stall *stall)
{
	labels_ref(stall->labels);
	stack_ref(stall->stack);
	if (stall->holder)
		labels_ref(stall->holder);
	return *stall;
}

struct window *window_new(int64_t start_ns, int64_t end_ns)
{
	struct window *window = g_atomic_rc_box_new0(struct window);

	window->start_ns = start_ns;
	window->end_ns = end_ns;
	window->types = g_array_new(false, true, sizeof(struct window_type));
	window->samples = g_array_new(false, true, sizeof(struct sample));
	window->stalls = g_array_new(false, true, sizeof(struct stall));
	g_array_set_clear_func(window->samples, sample_clear);
	g_array_set_clear_func(window->stalls, (GDestroyNotify)stall_clear);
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
	g_array_unref(window->stalls);
}

void window_unref(struct window *window)
{
	if (window)
		g_atomic_rc_box_release_full(window, window_clear);
}
