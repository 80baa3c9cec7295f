#include "exporter/web/lookups.h"

#include <errno.h>
#include <glib.h>

#define MAX_RUNNING 32
/* Far fewer than the connections, so that there is always room for a scrape. */
#define MAX_WAITING 128

/* Both are counted by reference, since a thread can outlive those who asked, and the server. */
struct lookups {
	lookup_function function;
	GStrv arguments;

	GMutex lock;
	GCond answered;
	GHashTable *running; /* struct lookup by its key; its thread holds the reference */
	unsigned int n_waiting;
};

struct lookup {
	struct lookups *all;
	char *key;
	int answer; /* -ETIMEDOUT until there is one */
};

struct lookups *lookups_new(lookup_function function, const char *const *arguments)
{
	struct lookups *all = g_atomic_rc_box_new0(struct lookups);

	all->function = function;
	all->arguments = g_strdupv((char **)arguments);
	all->running = g_hash_table_new(g_str_hash, g_str_equal);
	g_mutex_init(&all->lock);
	g_cond_init(&all->answered);
	return all;
}

static void lookups_clear(void *data)
{
	struct lookups *all = data;

	g_strfreev(all->arguments);
	g_hash_table_unref(all->running);
	g_cond_clear(&all->answered);
	g_mutex_clear(&all->lock);
}

void lookups_free(struct lookups *all)
{
	if (all)
		g_atomic_rc_box_release_full(all, lookups_clear);
}

static void lookup_clear(void *data)
{
	struct lookup *lookup = data;

	g_free(lookup->key);
	lookups_free(lookup->all);
}

static void *run_lookup(void *data)
{
	struct lookup *lookup = data;
	struct lookups *all = lookup->all;
	bool answer = all->function(lookup->key, (const char *const *)all->arguments);

	g_mutex_lock(&all->lock);
	lookup->answer = answer;
	g_hash_table_remove(all->running, lookup->key);
	g_cond_broadcast(&all->answered);
	g_mutex_unlock(&all->lock);
	g_atomic_rc_box_release_full(lookup, lookup_clear);
	return NULL;
}

/* Under the lock. Returns NULL if there is no room for another thread. */
static struct lookup *start_lookup(struct lookups *all, const char *key)
{
	if (g_hash_table_size(all->running) == MAX_RUNNING)
		return NULL;

	struct lookup *lookup = g_atomic_rc_box_new(struct lookup);

	*lookup = (struct lookup){ g_atomic_rc_box_acquire(all), g_strdup(key), -ETIMEDOUT };

	g_autoptr(GThread) thread = g_thread_try_new("name-lookup", run_lookup, lookup, NULL);

	if (!thread) {
		g_atomic_rc_box_release_full(lookup, lookup_clear);
		return NULL;
	}
	g_hash_table_insert(all->running, lookup->key, lookup);
	return lookup;
}

int lookups_ask(struct lookups *all, const char *key)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&all->lock);
	int64_t deadline_us = g_get_monotonic_time() + LOOKUP_SECONDS * G_TIME_SPAN_SECOND;

	if (all->n_waiting == MAX_WAITING)
		return -EBUSY;

	struct lookup *lookup = g_hash_table_lookup(all->running, key) ?: start_lookup(all, key);

	if (!lookup)
		return -EBUSY;
	g_atomic_rc_box_acquire(lookup);
	all->n_waiting++;
	while (lookup->answer < 0 && g_cond_wait_until(&all->answered, &all->lock, deadline_us))
		;
	all->n_waiting--;

	int answer = lookup->answer;

	g_atomic_rc_box_release_full(lookup, lookup_clear);
	return answer;
}
