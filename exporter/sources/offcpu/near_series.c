#include "exporter/sources/offcpu/near_series.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <glib.h>

#include "exporter/base/clock.h"

/* A probe that had found a place before it was retired has long finished with it by then. */
#define GRACE_NS NS_PER_SECOND

/* A series with fewer waits between two readings takes nobody's place. */
#define MIN_WAITS_TO_DISPLACE 1000

struct place {
	bool is_taken;
	bool is_wanted; /* its series was in this reading */
	uint64_t id;
	int64_t retired_ns;	 /* or 0 */
	struct cgroup_waits sum; /* of all CPUs */
	uint64_t n_new_waits;
};

struct series {
	uint64_t reading;
	uint64_t n_shared_waits;
	struct cgroup_waits *carried; /* from places that it has lost, or NULL */
};

struct near_series {
	int map_fd, n_cpus;
	__u64 *claims;
	struct place places[NEAR_SERIES];
	GHashTable *series; /* by id */
	uint64_t reading;
	uint64_t most_shared_waits; /* that one series has had since the last reading */
};

static void series_free(gpointer series)
{
	g_free(((struct series *)series)->carried);
	g_free(series);
}

struct near_series *near_series_new(int map_fd, __u64 *claims)
{
	struct near_series *near = g_new0(struct near_series, 1);

	near->map_fd = map_fd;
	near->n_cpus = libbpf_num_possible_cpus();
	near->claims = claims;
	near->series = g_hash_table_new_full(NULL, NULL, NULL, series_free);
	return near;
}

void near_series_free(struct near_series *near)
{
	if (!near)
		return;
	g_hash_table_unref(near->series);
	g_free(near);
}

static void waits_add(struct cgroup_waits *sum, const struct cgroup_waits *more)
{
	for (int kind = 0; kind < HOLDER_KINDS; kind++)
		sum->held_ns[kind] += more->held_ns[kind];
	for (int reason = 0; reason < REASON_COUNT; reason++) {
		sum->reasons[reason].total_ns += more->reasons[reason].total_ns;
		for (int i = 0; i < WAIT_BUCKETS; i++)
			sum->reasons[reason].buckets[i] += more->reasons[reason].buckets[i];
	}
}

/* Every wait ends in the run queue. */
static uint64_t count_waits(const struct cgroup_waits *waits)
{
	uint64_t count = 0;

	for (int i = 0; i < WAIT_BUCKETS; i++)
		count += waits->reasons[REASON_RUNQUEUE].buckets[i];
	return count;
}

static int read_place(struct near_series *near, uint32_t index, struct cgroup_waits *by_cpu)
{
	struct place *place = &near->places[index];
	uint64_t n_waits = count_waits(&place->sum);
	int r = bpf_map_lookup_elem(near->map_fd, &index, by_cpu);

	if (r < 0)
		return r;
	place->sum = by_cpu[0];
	for (int cpu = 1; cpu < near->n_cpus; cpu++)
		waits_add(&place->sum, &by_cpu[cpu]);
	place->n_new_waits = count_waits(&place->sum) - n_waits;
	return 0;
}

/* Its series, if that still exists, keeps what the place has counted. */
static int free_place(struct near_series *near, uint32_t index, struct cgroup_waits *by_cpu)
{
	struct place *place = &near->places[index];
	struct series *series = g_hash_table_lookup(near->series, GSIZE_TO_POINTER(place->id));

	memset(by_cpu, 0, near->n_cpus * sizeof(*by_cpu));

	int r = bpf_map_update_elem(near->map_fd, &index, by_cpu, BPF_ANY);

	if (r < 0)
		return r;
	if (series) {
		series->carried = series->carried ?: g_new0(struct cgroup_waits, 1);
		waits_add(series->carried, &place->sum);
	}
	*place = (struct place){};
	__atomic_store_n(&near->claims[index], NEAR_FREE, __ATOMIC_RELEASE);
	return 0;
}

int near_series_begin(struct near_series *near, int64_t now_ns)
{
	g_autofree struct cgroup_waits *by_cpu = g_new(struct cgroup_waits, near->n_cpus);
	int r = 0;

	near->reading++;
	near->most_shared_waits = 0;
	for (uint32_t i = 0; i < NEAR_SERIES && r == 0; i++) {
		struct place *place = &near->places[i];
		uint64_t claim = __atomic_load_n(&near->claims[i], __ATOMIC_ACQUIRE);

		if (claim == NEAR_FREE)
			continue;
		if (claim != NEAR_RETIRED)
			place->id = NEAR_CLAIM(claim);
		place->is_taken = true;
		place->is_wanted = false;
		r = read_place(near, i, by_cpu);
		if (r == 0 && place->retired_ns && now_ns - place->retired_ns >= GRACE_NS)
			r = free_place(near, i, by_cpu);
	}
	return r;
}

void near_series_add(struct near_series *near, uint64_t id, struct cgroup_waits *waits)
{
	struct series *series = g_hash_table_lookup(near->series, GSIZE_TO_POINTER(id));
	uint64_t n_waits = count_waits(waits);

	if (!series) {
		series = g_new0(struct series, 1);
		g_hash_table_insert(near->series, GSIZE_TO_POINTER(id), series);
	}
	near->most_shared_waits = MAX(near->most_shared_waits, n_waits - series->n_shared_waits);
	series->n_shared_waits = n_waits;
	series->reading = near->reading;
	if (series->carried)
		waits_add(waits, series->carried);
	for (struct place *place = near->places; place < near->places + NEAR_SERIES; place++) {
		if (place->is_taken && place->id == id) {
			place->is_wanted = true;
			waits_add(waits, &place->sum);
		}
	}
}

static gboolean is_removed(gpointer id G_GNUC_UNUSED, gpointer series, gpointer near)
{
	return ((struct series *)series)->reading != ((struct near_series *)near)->reading;
}

/* The next series to end a wait claims a free place, and that is most likely the busiest. */
void near_series_end(struct near_series *near, int64_t now_ns)
{
	uint64_t least_waits =
		near->most_shared_waits >= MIN_WAITS_TO_DISPLACE ? near->most_shared_waits / 2 : 0;

	g_hash_table_foreach_remove(near->series, is_removed, near);
	for (int i = 0; i < NEAR_SERIES; i++)
		if (!near->places[i].is_taken || near->places[i].retired_ns)
			least_waits = 0;
	for (int i = 0; i < NEAR_SERIES; i++) {
		struct place *place = &near->places[i];

		if (place->is_taken && !place->retired_ns &&
		    (!place->is_wanted || place->n_new_waits < least_waits)) {
			place->retired_ns = now_ns;
			__atomic_store_n(&near->claims[i], NEAR_RETIRED, __ATOMIC_RELEASE);
		}
	}
}
