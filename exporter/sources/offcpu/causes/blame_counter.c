#include "exporter/sources/offcpu/causes/blame_counter.h"

#include "exporter/sources/offcpu/causes/blame.h"

/* Beyond these, a cause is OTHER_CAUSE. */
#define MAX_NAMED_TOTALS 1024
#define MAX_NAMED_PENDING 4096
/* While nothing scrapes, removed cgroups stay, so further ones are left out. */
#define MAX_PENDING 16384

#define OTHER_CAUSE "[other]"

/* Both are tables of nanoseconds, by labels: the victim's cgroup, its reason, and the cause's. */
struct blame_counter {
	GMutex lock;
	GHashTable *pending;
	GHashTable *totals;
};

static GHashTable *table_new(void)
{
	return g_hash_table_new_full(labels_hash, labels_equal, (GDestroyNotify)labels_unref, NULL);
}

struct blame_counter *blame_counter_new(void)
{
	struct blame_counter *counter = g_new(struct blame_counter, 1);

	g_mutex_init(&counter->lock);
	counter->pending = table_new();
	counter->totals = table_new();
	return counter;
}

void blame_counter_free(struct blame_counter *counter)
{
	if (!counter)
		return;
	g_hash_table_unref(counter->pending);
	g_hash_table_unref(counter->totals);
	g_mutex_clear(&counter->lock);
	g_free(counter);
}

static struct labels *key_new(const struct labels *victim, const char *cause)
{
	return LABELS_NEW({ LABEL_CGROUP, labels_get(victim, LABEL_CGROUP) },
			  { LABEL_REASON, labels_get(victim, LABEL_REASON) },
			  { LABEL_CAUSE_CGROUP, cause });
}

static struct labels *key_within(GHashTable *table, guint limit, const struct labels *victim,
				 const char *cause)
{
	AUTO(labels_unref) struct labels *key = key_new(victim, cause);

	if (g_hash_table_size(table) < limit || g_hash_table_contains(table, key))
		return g_steal_pointer(&key);
	return key_new(victim, OTHER_CAUSE);
}

/* Takes over the reference to `key`. */
static void table_add(GHashTable *table, struct labels *key, uint64_t time_ns)
{
	time_ns += GPOINTER_TO_SIZE(g_hash_table_lookup(table, key));
	g_hash_table_insert(table, key, GSIZE_TO_POINTER(time_ns));
}

void blame_counter_add(struct blame_counter *counter, const GArray *samples)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&counter->lock);

	for (guint i = 0; i < samples->len && g_hash_table_size(counter->pending) < MAX_PENDING;
	     i++) {
		const struct sample *sample = &g_array_index(samples, struct sample, i);
		const char *cause = labels_get(sample->labels, LABEL_CAUSE_CGROUP);

		/* Without a cgroup, its one frame is a marker that says why. */
		table_add(
			counter->pending,
			key_within(counter->pending, MAX_NAMED_PENDING, sample->labels,
				   cause[0] ? cause : sample->stack->frames[0]->lines[0].function),
			sample->value);
	}
}

static bool may_be_named(GHashTable *cgroups, const char *cause)
{
	return g_hash_table_contains(cgroups, cause) || g_str_equal(cause, OTHER_CAUSE) ||
	       g_str_equal(cause, FRAME_UNKNOWN_CAUSE) || g_str_equal(cause, FRAME_REMOTE_CAUSE);
}

static gboolean is_gone(gpointer key, gpointer value G_GNUC_UNUSED, gpointer cgroups)
{
	return !g_hash_table_contains(cgroups, labels_get(key, LABEL_CGROUP)) ||
	       !may_be_named(cgroups, labels_get(key, LABEL_CAUSE_CGROUP));
}

static GHashTable *take_pending(struct blame_counter *counter)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&counter->lock);
	GHashTable *pending = counter->pending;

	counter->pending = table_new();
	return pending;
}

void blame_counter_read(struct blame_counter *counter, GHashTable *cgroups,
			blame_callback *callback, void *context)
{
	g_autoptr(GHashTable) pending = take_pending(counter);
	g_autoptr(GHashTable) fresh = table_new();
	GHashTableIter iterator;
	gpointer key, time_ns;

	g_hash_table_iter_init(&iterator, pending);
	while (g_hash_table_iter_next(&iterator, &key, &time_ns)) {
		const char *cause = labels_get(key, LABEL_CAUSE_CGROUP);
		struct labels *total =
			key_within(counter->totals, MAX_NAMED_TOTALS, key,
				   may_be_named(cgroups, cause) ? cause : OTHER_CAUSE);

		if (!g_hash_table_contains(counter->totals, total))
			g_hash_table_add(fresh, labels_ref(total));
		table_add(counter->totals, total, GPOINTER_TO_SIZE(time_ns));
	}
	g_hash_table_foreach_remove(counter->totals, is_gone, cgroups);

	g_hash_table_iter_init(&iterator, counter->totals);
	while (g_hash_table_iter_next(&iterator, &key, &time_ns))
		callback(context, labels_get(key, LABEL_CGROUP), labels_get(key, LABEL_REASON),
			 labels_get(key, LABEL_CAUSE_CGROUP),
			 g_hash_table_contains(fresh, key) ? 0 : GPOINTER_TO_SIZE(time_ns));
}
