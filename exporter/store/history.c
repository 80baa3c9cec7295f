#include "exporter/store/history.h"

#include "exporter/base/clock.h"
#include "exporter/store/recent.h"

#define MEMORY_MAX_BYTES (16 << 20)
#define MEMORY_MAX_NS (3600 * NS_PER_SECOND)
#define MAX_SHOWN_STALLS 256

struct history {
	struct history_options options;

	GMutex lock;
	struct recent *recent;
	struct stall_list *shown;
	int64_t last_end_ns;
};

static const struct selection every_wait = { .type = TYPE_OFFCPU };

int history_new(const struct history_options *options, struct history **ret,
		struct error *err G_GNUC_UNUSED)
{
	struct history *history = g_new0(struct history, 1);

	history->options = *options;
	history->recent = recent_new();
	history->shown = stall_list_new(&every_wait, SPAN_ALL, MAX_SHOWN_STALLS);
	*ret = history;
	return 0;
}

void history_free(struct history *history)
{
	if (!history)
		return;
	recent_free(history->recent);
	stall_list_free(history->shown);
	g_free(history);
}

void history_add(struct history *history, struct window *window)
{
	struct recent *recent = history->recent;

	g_mutex_lock(&history->lock);
	recent_add(recent, window, history->shown->stalls);
	g_array_set_size(history->shown->stalls, 0);
	history->last_end_ns = window->end_ns;
	while (recent->windows.length > 1 &&
	       (recent->bytes > MEMORY_MAX_BYTES ||
		recent->length_ns > MIN(MEMORY_MAX_NS, history->options.retention_ns)))
		recent_drop_oldest(recent);
	g_mutex_unlock(&history->lock);

	if (history->options.on_kept)
		history->options.on_kept(history->options.context, window);
}

bool history_keep_stalls(struct history *history, const struct window *partial)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&history->lock);

	if (history->last_end_ns > partial->start_ns ||
	    history->shown->stalls->len + partial->stalls->len > MAX_SHOWN_STALLS)
		return false;
	stall_list_add_window(history->shown, partial);
	return true;
}

struct span history_extent(struct history *history)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&history->lock);
	struct span extent = {};

	for (GList *link = history->recent->windows.head; link; link = link->next)
		extent = span_join(extent,
				   window_span(((struct recent_window *)link->data)->window));
	return extent;
}

int64_t history_last_end_ns(struct history *history)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&history->lock);

	return history->last_end_ns;
}

int history_read(struct history *history, const struct history_read *read)
{
	g_autoptr(GPtrArray) windows = g_ptr_array_new_with_free_func((GDestroyNotify)window_unref);

	g_mutex_lock(&history->lock);
	for (GList *link = history->recent->windows.head; link; link = link->next) {
		struct recent_window *entry = link->data;

		if (span_overlaps(window_span(entry->window), read->span))
			g_ptr_array_add(windows, window_ref(entry->window));
	}
	g_mutex_unlock(&history->lock);

	for (guint i = 0; i < windows->len; i++) {
		if (read->profile)
			profile_add_window(read->profile, windows->pdata[i]);
		else
			stall_list_add_window(read->stalls, windows->pdata[i]);
	}
	return 0;
}
