#include "exporter/sinks/exemplars/exemplars.h"

#include <string.h>

#include "exporter/base/log.h"
#include "exporter/sinks/exemplars/policy.h"

/* Readings that wait for their windows, as when the disk is slow. The oldest are given up. */
#define MAX_PENDING_READINGS 32
/* Windows that wait for their readings, as when a stall holds up a collector too. */
#define MAX_KEPT_WINDOWS 3

struct exemplars {
	char *url_prefix;

	GMutex lock;
	GHashTable *ledger;
	struct budget *budget;
	GPtrArray *pending; /* struct snapshot, in the order of arrival */
	GQueue windows;	    /* the last ones kept, the oldest first */
	int64_t now_ns;
};

static bool url_fits(const char *url_prefix)
{
	size_t fixed =
		strlen(EXEMPLAR_ID_LABEL EXEMPLAR_URL_LABEL) + 2 * (sizeof(struct profile_id) - 1);
	size_t total = fixed + strlen(url_prefix);

	if (total > EXEMPLAR_MAX_CHARACTERS)
		log_warn(
			"exemplars will have no " EXEMPLAR_URL_LABEL
			": with it their labels would take %zu characters, and Prometheus allows %d; shorten --web.external-url",
			total, EXEMPLAR_MAX_CHARACTERS);
	return total <= EXEMPLAR_MAX_CHARACTERS;
}

static void release_reading(void *reading)
{
	snapshot_unref(reading);
}

struct exemplars *exemplars_new(unsigned int max_per_minute, const char *url_prefix)
{
	struct exemplars *exemplars = g_new0(struct exemplars, 1);

	if (url_prefix && url_fits(url_prefix))
		exemplars->url_prefix = g_strdup(url_prefix);
	g_mutex_init(&exemplars->lock);
	exemplars->ledger = ledger_new();
	exemplars->budget = budget_new(max_per_minute);
	exemplars->pending = g_ptr_array_new_with_free_func(release_reading);
	return exemplars;
}

void exemplars_free(struct exemplars *exemplars)
{
	if (!exemplars)
		return;
	g_queue_clear_full(&exemplars->windows, (GDestroyNotify)window_unref);
	g_ptr_array_unref(exemplars->pending);
	budget_free(exemplars->budget);
	g_hash_table_unref(exemplars->ledger);
	g_mutex_clear(&exemplars->lock);
	g_free(exemplars->url_prefix);
	g_free(exemplars);
}

/*
 * Readings and windows are cut by different threads, so their ends differ a little. Of each
 * collector's readings, a window has the one that holds its middle. A late one can serve two.
 */
static bool serves(const struct snapshot *reading, const struct window *window)
{
	int64_t middle_ns = window->start_ns + (window->end_ns - window->start_ns) / 2;

	return reading->start_ns <= middle_ns && middle_ns < reading->end_ns;
}

/* Offers a window the pending readings from `first` on. */
static void choose(struct exemplars *exemplars, const struct window *window, guint first,
		   int64_t now_ns)
{
	g_autoptr(GPtrArray) readings = g_ptr_array_new();

	for (guint i = first; i < exemplars->pending->len; i++)
		if (serves(exemplars->pending->pdata[i], window))
			g_ptr_array_add(readings, exemplars->pending->pdata[i]);
	if (!readings->len)
		return;

	/* Callers read the clock before they have the lock. */
	exemplars->now_ns = MAX(exemplars->now_ns, now_ns);
	policy_choose(&(struct choice){ window, readings, exemplars->ledger, exemplars->budget,
					exemplars->now_ns });
}

/* Drops those that end before the middle of the next window. */
static void drop_used_readings(struct exemplars *exemplars)
{
	const struct window *last = g_queue_peek_tail(&exemplars->windows);

	for (guint i = exemplars->pending->len; last && i--;) {
		const struct snapshot *reading = exemplars->pending->pdata[i];

		if (reading->end_ns <= last->end_ns + (last->end_ns - last->start_ns) / 2)
			g_ptr_array_remove_index(exemplars->pending, i);
	}
}

void exemplars_add_reading(struct exemplars *exemplars, struct snapshot *reading, int64_t now_ns)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&exemplars->lock);

	if (exemplars->pending->len == MAX_PENDING_READINGS)
		g_ptr_array_remove_index(exemplars->pending, 0);
	g_ptr_array_add(exemplars->pending, snapshot_ref(reading));
	for (const GList *link = exemplars->windows.head; link; link = link->next)
		choose(exemplars, link->data, exemplars->pending->len - 1, now_ns);
	drop_used_readings(exemplars);
}

void exemplars_add_window(struct exemplars *exemplars, struct window *window, int64_t now_ns)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&exemplars->lock);

	if (exemplars->windows.length == MAX_KEPT_WINDOWS)
		window_unref(g_queue_pop_head(&exemplars->windows));
	g_queue_push_tail(&exemplars->windows, window_ref(window));
	choose(exemplars, window, 0, now_ns);
	drop_used_readings(exemplars);
}

GHashTable *exemplars_shown(struct exemplars *exemplars, int64_t now_ns)
{
	g_mutex_lock(&exemplars->lock);

	GHashTable *shown = ledger_shown(exemplars->ledger, now_ns);

	g_mutex_unlock(&exemplars->lock);
	return shown;
}

const char *exemplars_url_prefix(const struct exemplars *exemplars)
{
	return exemplars->url_prefix;
}
