#include "exporter/sources/offcpu/corrections.h"

#include "exporter/base/clock.h"

struct corrections {
	GMutex lock;
	GHashTable *by_cgroup;
	int64_t taken_ns; /* monotonic */
};

static void correction_free(gpointer correction)
{
	g_free(((struct correction *)correction)->waits);
	g_free(correction);
}

static struct moved_waits *waits_of(struct correction *correction, enum wait_reason reason)
{
	correction->waits = correction->waits ?: g_new0(struct moved_waits, REASON_COUNT);
	return &correction->waits[reason];
}

static void correction_add(struct correction *sum, const struct correction *more)
{
	for (int reason = 0; reason < REASON_COUNT; reason++) {
		sum->active_ns[reason] += more->active_ns[reason];
		sum->moved_ns[reason] += more->moved_ns[reason];
		if (!more->waits)
			continue;

		struct moved_waits *waits = waits_of(sum, reason);

		waits->total_ns += more->waits[reason].total_ns;
		for (int i = 0; i < WAIT_BUCKETS; i++)
			waits->buckets[i] += more->waits[reason].buckets[i];
	}
}

GHashTable *correction_table_new(void)
{
	return g_hash_table_new_full(NULL, NULL, NULL, correction_free);
}

struct corrections *corrections_new(void)
{
	struct corrections *corrections = g_new0(struct corrections, 1);

	g_mutex_init(&corrections->lock);
	corrections->by_cgroup = correction_table_new();
	return corrections;
}

void corrections_free(struct corrections *corrections)
{
	if (!corrections)
		return;
	g_hash_table_unref(corrections->by_cgroup);
	g_mutex_clear(&corrections->lock);
	g_free(corrections);
}

/* While nothing scrapes, removed cgroups stay. Further ones then go to the overflow series. */
static struct correction *correction_of(GHashTable *table, uint64_t cgroup_id)
{
	if (g_hash_table_size(table) >= MAX_CGROUPS &&
	    !g_hash_table_contains(table, GSIZE_TO_POINTER(cgroup_id)))
		cgroup_id = OVERFLOW_SERIES;

	struct correction *correction = g_hash_table_lookup(table, GSIZE_TO_POINTER(cgroup_id));

	if (!correction) {
		correction = g_new0(struct correction, 1);
		g_hash_table_insert(table, GSIZE_TO_POINTER(cgroup_id), correction);
	}
	return correction;
}

void corrections_add_active(struct corrections *corrections, uint64_t cgroup_id,
			    enum wait_reason reason, uint64_t time_ns)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&corrections->lock);

	correction_of(corrections->by_cgroup, cgroup_id)->active_ns[reason] += time_ns;
}

static void add_waits(struct moved_waits *waits, uint64_t length_ns, int64_t n)
{
	waits->total_ns += n * (int64_t)length_ns;
	waits->buckets[wait_bucket(length_ns)] += n;
}

void corrections_move(struct corrections *corrections, uint64_t cgroup_id, enum wait_reason from,
		      enum wait_reason to, const struct count *count, int64_t since_ns)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&corrections->lock);
	struct correction *correction = correction_of(corrections->by_cgroup, cgroup_id);
	uint64_t longest_ns = count->longest.length_ns;
	int64_t n_others = MAX(count->samples, 1) - 1;
	/* Only the longest has a length of its own. */
	uint64_t mean_ns = (MAX(count->value, longest_ns) - longest_ns) / MAX(n_others, 1);

	correction->moved_ns[from] -= count->value;
	correction->moved_ns[to] += count->value;
	if (!longest_ns || !count->longest.end_ns)
		return;
	add_waits(waits_of(correction, to), longest_ns, 1);
	add_waits(waits_of(correction, to), MIN(mean_ns, longest_ns), n_others);
	/* A bucket cannot fall. Taking out a wait that it has shown would hide its next real one.
	 */
	if (corrections->taken_ns > since_ns)
		return;
	add_waits(waits_of(correction, from), longest_ns, -1);
	add_waits(waits_of(correction, from), MIN(mean_ns, longest_ns), -n_others);
}

void corrections_add_time(struct corrections *corrections, uint64_t cgroup_id,
			  enum wait_reason reason, uint64_t time_ns)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&corrections->lock);

	correction_of(corrections->by_cgroup, cgroup_id)->moved_ns[reason] += time_ns;
}

void corrections_add_wait(struct corrections *corrections, uint64_t cgroup_id,
			  enum wait_reason reason, uint64_t length_ns)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&corrections->lock);

	add_waits(waits_of(correction_of(corrections->by_cgroup, cgroup_id), reason), length_ns, 1);
}

void corrections_take(struct corrections *corrections, GHashTable *sums)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&corrections->lock);
	GHashTableIter iterator;
	gpointer id, correction;

	g_hash_table_iter_init(&iterator, corrections->by_cgroup);
	while (g_hash_table_iter_next(&iterator, &id, &correction))
		correction_add(correction_of(sums, GPOINTER_TO_SIZE(id)), correction);
	g_hash_table_remove_all(corrections->by_cgroup);
	corrections->taken_ns = clock_monotonic_ns();
}
