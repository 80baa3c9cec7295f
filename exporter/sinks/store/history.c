/*
 * The newest windows are in memory, and a thread copies them to the disk in order. While the disk
 * fails they wait there, as many as fit. A query reads the disk up to where memory begins.
 */
#include "exporter/sinks/store/history.h"

#include <errno.h>

#include "exporter/base/clock.h"
#include "exporter/base/log.h"
#include "exporter/sinks/store/recent.h"
#include "exporter/sinks/store/store.h"

#define MEMORY_MAX_BYTES (16 << 20)
#define MEMORY_MAX_NS (3600 * NS_PER_SECOND)
/* What memory keeps of the windows that are on disk: enough for /profile's default range. */
#define WRITTEN_MAX_BYTES (2 << 20)
#define WRITTEN_MAX_NS (80 * NS_PER_SECOND)

#define MAX_SHOWN_EVENTS 256

/* A nearly full disk fails and recovers over and over, so warnings are at least this far apart. */
#define COMPLAINT_INTERVAL_NS (3600 * NS_PER_SECOND)

struct history {
	struct history_options options;
	struct alerts *alerts;
	struct store *store; /* or NULL */
	GThread *writer;

	/* Only the writer's thread uses these. */
	bool complained;
	int64_t quiet_until_ns;
	uint64_t settled;   /* the serial of the last window that was written, or is too large */
	uint64_t announced; /* the serial of the last window given to on_kept */

	GMutex lock; /* guards the rest, and is never held over I/O */
	GCond wake;
	bool has_work, stopping;
	struct recent *recent;
	struct event_list *shown;
	int64_t last_end_ns;
	struct store_position on_disk; /* after the last window that is on disk and not in memory */
	struct history_stats stats;
};

static bool must_go(const struct history *history, const struct recent_window *oldest)
{
	const struct recent *recent = history->recent;
	int64_t max_ns =
		MIN(oldest->block ? WRITTEN_MAX_NS : MEMORY_MAX_NS, history->options.retention_ns);

	return recent->windows.length > 1 &&
	       (recent->bytes > (oldest->block ? WRITTEN_MAX_BYTES : MEMORY_MAX_BYTES) ||
		recent->length_ns - (oldest->window->end_ns - oldest->window->start_ns) >= max_ns);
}

/*
 * Drops windows up to `last_serial`. Those that the disk has thinned or removed go too, as memory
 * must not begin inside a coarse window.
 */
static void trim(struct history *history, uint64_t last_serial, uint64_t last_reduced)
{
	const struct recent_window *oldest;

	while ((oldest = g_queue_peek_head(&history->recent->windows)) &&
	       oldest->serial <= last_serial &&
	       (must_go(history, oldest) || (oldest->block && oldest->block <= last_reduced))) {
		if (oldest->block)
			history->on_disk =
				(struct store_position){ oldest->block, oldest->window->end_ns };
		else if (history->store)
			history->stats.windows_dropped++;
		recent_drop_oldest(history->recent);
	}
}

/* The first window in memory with a serial above this one, or NULL. */
static struct recent_window *find_after(struct history *history, uint64_t serial)
{
	struct recent_window *found = NULL;

	for (GList *link = history->recent->windows.tail;
	     link && ((struct recent_window *)link->data)->serial > serial; link = link->prev)
		found = link->data;
	return found;
}

/* Moves `*serial` on to the next window, and returns a reference to that. */
static struct window *take_next(struct history *history, uint64_t *serial)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&history->lock);
	const struct recent_window *next = find_after(history, *serial);

	if (!next)
		return NULL;
	*serial = next->serial;
	return window_ref(next->window);
}

static void note_written(struct history *history, uint64_t serial, struct store_position position)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&history->lock);
	struct recent_window *entry = find_after(history, serial - 1);

	history->stats.windows_written++;
	if (entry && entry->serial == serial)
		entry->block = position.block;
	else
		history->on_disk = position;
}

static void announce(struct history *history, uint64_t last_serial)
{
	while (history->options.on_kept && history->announced < last_serial) {
		AUTO(window_unref) struct window *window = take_next(history, &history->announced);

		if (!window)
			return;
		history->options.on_kept(history->options.context, window);
	}
}

/* Returns how many windows it wrote, or the last failure. */
static int write_windows(struct history *history, struct error *err)
{
	int written = 0, failure = 0;

	for (uint64_t serial = history->settled; failure == 0 || failure == -EFBIG;) {
		AUTO(window_unref) struct window *window = take_next(history, &serial);
		struct store_position position;

		if (!window)
			break;

		int r = store_append(history->store, window, &position, err);

		if (r == 0 || r == -EFBIG)
			history->settled = serial;
		if (r < 0) {
			failure = r;
			continue;
		}
		note_written(history, serial, position);
		written++;
	}
	return failure ?: written;
}

static void complain(struct history *history, const struct error *err)
{
	if (history->complained || clock_monotonic_ns() < history->quiet_until_ns)
		return;
	log_warn(
		"cannot write the history, so only recent profiles are kept, in memory, until that is mended or --storage.path is changed: %s",
		err->message);
	history->complained = true;
	history->quiet_until_ns = clock_monotonic_ns() + COMPLAINT_INTERVAL_NS;
}

static void write_round(struct history *history, uint64_t last_serial)
{
	int64_t began_ns = clock_monotonic_ns();
	struct error err, maintenance_err;
	int written = write_windows(history, &err);
	int maintained = store_maintain(history->store, &maintenance_err);

	if (written < 0 || maintained < 0) {
		complain(history, written < 0 ? &err : &maintenance_err);
	} else if (written > 0 && history->complained) {
		log_info("the history is being written again");
		history->complained = false;
	}

	g_mutex_lock(&history->lock);
	history->stats.write_ns += clock_monotonic_ns() - began_ns;
	history->stats.write_errors += written < 0 || maintained < 0;
	g_mutex_unlock(&history->lock);

	last_serial = MAX(last_serial, history->settled);
	announce(history, last_serial);

	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&history->lock);

	trim(history, last_serial, store_last_reduced(history->store));
}

static gpointer run_writer(gpointer data)
{
	struct history *history = data;

	for (bool stopping = false; !stopping;) {
		g_mutex_lock(&history->lock);
		while (!history->has_work && !history->stopping)
			g_cond_wait(&history->wake, &history->lock);

		uint64_t last_serial = history->recent->last_serial;

		stopping = history->stopping;
		history->has_work = false;
		g_mutex_unlock(&history->lock);
		write_round(history, last_serial);
	}
	return NULL;
}

static void wake_writer(struct history *history, bool *flag)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&history->lock);

	*flag = true;
	g_cond_signal(&history->wake);
}

static int open_store(struct history *history, struct error *err)
{
	history->store = store_new(&history->options, history->alerts);

	int r = store_open(history->store, err);

	if (history->options.read_only || r == -EBUSY || r == -EPROTO)
		return r;
	if (r < 0)
		complain(history, err);
	history->has_work = true;
	history->writer = g_thread_new("history", run_writer, history);
	return 0;
}

int history_new(const struct history_options *options, struct history **ret, struct error *err)
{
	AUTO(history_free) struct history *history = g_new0(struct history, 1);

	history->options = *options;
	history->alerts = alerts_new();
	history->recent = recent_new();
	history->shown = event_list_new(NULL, SPAN_ALL, MAX_SHOWN_EVENTS);

	int r = options->path[0] ? open_store(history, err) : 0;

	if (r == 0)
		*ret = g_steal_pointer(&history);
	return r;
}

void history_free(struct history *history)
{
	if (!history)
		return;
	if (history->writer) {
		wake_writer(history, &history->stopping);
		g_thread_join(history->writer);
	}
	store_free(history->store);
	alerts_free(history->alerts);
	recent_free(history->recent);
	event_list_free(history->shown);
	g_free(history);
}

void history_add(struct history *history, struct window *window)
{
	if (span_empty(window_span(window)))
		return;

	g_mutex_lock(&history->lock);

	const struct recent_window *last = g_queue_peek_tail(&history->recent->windows);

	/* If the last window is on disk, this one will not stay in memory for long either. */
	recent_add(history->recent, window, history->shown->events, !last || !last->block);
	g_array_set_size(history->shown->events, 0);
	history->last_end_ns = window->end_ns;
	if (!history->writer || history->recent->bytes > MEMORY_MAX_BYTES)
		trim(history, UINT64_MAX, 0);
	g_mutex_unlock(&history->lock);

	if (history->writer)
		wake_writer(history, &history->has_work);
	else if (history->options.on_kept)
		history->options.on_kept(history->options.context, window);
}

bool history_keep_events(struct history *history, const struct window *partial)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&history->lock);

	if (history->last_end_ns > partial->start_ns ||
	    history->shown->events->len + partial->events->len > MAX_SHOWN_EVENTS)
		return false;
	event_list_add_window(history->shown, partial);
	return true;
}

GArray *history_spans(struct history *history)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&history->lock);
	GArray *spans = history->store ? store_spans(history->store) : spans_new();

	for (GList *link = history->recent->windows.head; link; link = link->next)
		spans_add(spans, window_span(((struct recent_window *)link->data)->window));
	return spans;
}

struct span history_extent(struct history *history)
{
	g_autoptr(GArray) spans = history_spans(history);

	return spans_extent(spans);
}

int64_t history_last_end_ns(struct history *history)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&history->lock);

	return history->last_end_ns;
}

/* After the clock has stepped back, the later of two recordings wins. */
static void take_if_first(const struct history_read *read, struct window *window)
{
	if (window->start_ns < read->span.from_ns ||
	    (*read->first && (*read->first)->start_ns < window->start_ns))
		return;
	window_unref(*read->first);
	*read->first = window_ref(window);
}

int history_read(struct history *history, const struct history_read *read)
{
	g_autoptr(GPtrArray) windows = g_ptr_array_new_with_free_func((GDestroyNotify)window_unref);

	g_mutex_lock(&history->lock);

	struct store_position limit = history->on_disk;

	for (GList *link = history->recent->windows.head; link; link = link->next) {
		struct recent_window *entry = link->data;

		if (span_overlaps(window_span(entry->window), read->span))
			g_ptr_array_add(windows, window_ref(entry->window));
	}
	g_mutex_unlock(&history->lock);

	/* Whoever keeps up with the windows finds the next one in memory. */
	bool is_in_memory = read->first && windows->len &&
			    ((struct window *)windows->pdata[0])->start_ns == read->span.from_ns;
	int r = history->store && !is_in_memory ? store_read(history->store, read, limit) : 0;

	for (guint i = 0; r == 0 && i < windows->len; i++) {
		if (read->profile)
			profile_add_window(read->profile, windows->pdata[i]);
		else if (read->first)
			take_if_first(read, windows->pdata[i]);
		else
			event_list_add_window(read->events, windows->pdata[i]);
	}
	return r;
}

int history_receive_alerts(struct history *history, const char *body, size_t size_bytes,
			   struct error *err)
{
	struct span extent = history_extent(history);
	int r = alerts_receive(history->alerts, body, size_bytes, clock_wall_ns(),
			       span_empty(extent) ? INT64_MAX : extent.from_ns, err);

	wake_writer(history, &history->has_work);
	return r;
}

GArray *history_alerts(struct history *history)
{
	return alerts_list(history->alerts, clock_wall_ns());
}

struct history_stats history_get_stats(struct history *history)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&history->lock);
	struct history_stats stats = history->stats;

	if (history->store)
		store_get_stats(history->store, &stats);
	return stats;
}
