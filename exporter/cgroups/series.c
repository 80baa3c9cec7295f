#include "exporter/cgroups/series.h"

#include <linux/magic.h>
#include <sys/vfs.h>

#include "bpf/shared/shared.h"
#include "exporter/cgroups/label.h"

enum sum {
	SUM_OVERFLOW,
	SUM_OUTSIDE,
	SUMS,
};

static const char *const sum_labels[SUMS] = { "[overflow]", CGROUP_LABEL_OUTSIDE };

struct entry {
	bool updated;	  /* in this reading */
	bool missed;	  /* an earlier listing lacked it too */
	uint64_t *summed; /* how much of the counts is in a sum, or NULL */
	uint64_t counts[];
};

struct cgroup_series {
	struct cgroup_selector *selector;
	cgroup_label_lookup *lookup;
	const void *lookup_context;
	const char *hierarchy; /* NULL if the kernel's cgroups cannot be listed */
	size_t counts_bytes;
	GHashTable *entries;  /* by id */
	uint64_t *sums[SUMS]; /* NULL until a cgroup needs it */
	bool listed;	      /* in this reading */
};

/* NULL if none is mounted, or if --path.cgroupfs names a tree of plain files. */
static const char *real_hierarchy(const struct cgroup_selector *selector)
{
	const struct cgroup_mounts *mounts = cgroup_selector_mounts(selector);
	struct statfs kind;

	if (!mounts || statfs(mounts->cpu, &kind) < 0)
		return NULL;
	return kind.f_type == CGROUP_SUPER_MAGIC || kind.f_type == CGROUP2_SUPER_MAGIC ?
		       mounts->cpu :
		       NULL;
}

static void entry_free(void *entry)
{
	g_free(((struct entry *)entry)->summed);
	g_free(entry);
}

struct cgroup_series *cgroup_series_new(struct cgroup_selector *selector, size_t counts_bytes,
					cgroup_label_lookup *lookup, const void *lookup_context)
{
	struct cgroup_series *series = g_new0(struct cgroup_series, 1);

	series->selector = selector;
	series->lookup = lookup;
	series->lookup_context = lookup_context;
	series->hierarchy = real_hierarchy(selector);
	series->counts_bytes = counts_bytes;
	series->entries = g_hash_table_new_full(NULL, NULL, NULL, entry_free);
	return series;
}

void cgroup_series_free(struct cgroup_series *series)
{
	if (!series)
		return;
	for (int sum = 0; sum < SUMS; sum++)
		g_free(series->sums[sum]);
	g_hash_table_unref(series->entries);
	g_free(series);
}

/* With no hierarchy to select from, the first cgroups that the probes see get the series. */
unsigned int cgroup_series_map_size(const struct cgroup_selector *selector)
{
	return (real_hierarchy(selector) ? MAX_CGROUPS : cgroup_selector_max(selector)) + 1;
}

void *cgroup_series_update(struct cgroup_series *series, uint64_t id)
{
	struct entry *entry = g_hash_table_lookup(series->entries, GSIZE_TO_POINTER(id));

	if (!entry) {
		entry = g_malloc0(sizeof(*entry) + series->counts_bytes);
		g_hash_table_insert(series->entries, GSIZE_TO_POINTER(id), entry);
	}
	entry->updated = true;
	return entry->counts;
}

void *cgroup_series_find(struct cgroup_series *series, uint64_t id)
{
	struct entry *entry = g_hash_table_lookup(series->entries, GSIZE_TO_POINTER(id));

	return entry && entry->updated ? entry->counts : NULL;
}

static void add_to_sum(struct cgroup_series *series, struct entry *entry, enum sum sum)
{
	size_t n_words = series->counts_bytes / sizeof(uint64_t), n_zeros = 0;

	/* The probes' own overflow always exists, and most hosts never use it. */
	while (n_zeros < n_words && !entry->counts[n_zeros])
		n_zeros++;
	if (n_zeros == n_words)
		return;

	if (!series->sums[sum])
		series->sums[sum] = g_malloc0(series->counts_bytes);
	if (!entry->summed)
		entry->summed = g_malloc0(series->counts_bytes);
	for (size_t i = 0; i < n_words; i++) {
		series->sums[sum][i] += entry->counts[i] - entry->summed[i];
		entry->summed[i] = entry->counts[i];
	}
}

/* If the cgroup is not selected, lists again once: it may be new, or another may have gone. */
static enum cgroup_status find_status(struct cgroup_series *series, uint64_t id, char **ret_label)
{
	struct cgroup_selector *selector = series->selector;
	enum cgroup_status status = cgroup_selector_find(selector, id, ret_label);

	if (status == CGROUP_SELECTED || series->listed)
		return status;
	series->listed = true;

	AUTO_HIERARCHY struct hierarchy cpu = hierarchy_open(series->hierarchy);

	if (cpu.root_fd >= 0)
		g_ptr_array_unref(cgroup_selector_update(selector, &cpu, &(unsigned int){ 0 }));
	return cgroup_selector_find(selector, id, ret_label);
}

/* Returns the label of the cgroup's own series. If it has none, it is added to a sum instead. */
static char *label_entry(struct cgroup_series *series, uint64_t id, struct entry *entry)
{
	enum cgroup_status status = CGROUP_OMITTED;
	char *label = NULL;

	if (id != CGROUP_SERIES_OVERFLOW && !series->hierarchy)
		return series->lookup(series->lookup_context, id);
	if (id != CGROUP_SERIES_OVERFLOW)
		status = find_status(series, id, &label);

	g_autofree char *known =
		status == CGROUP_UNLISTED ? series->lookup(series->lookup_context, id) : NULL;

	/* A cgroup that only one listing misses has most likely just been removed. */
	if (g_strcmp0(known, CGROUP_LABEL_OUTSIDE) == 0)
		add_to_sum(series, entry, SUM_OUTSIDE);
	else if (status == CGROUP_OMITTED || (known && entry->missed))
		add_to_sum(series, entry, SUM_OVERFLOW);
	entry->missed = status == CGROUP_UNLISTED;
	return label;
}

void cgroup_series_emit(struct cgroup_series *series, cgroup_series_callback *callback,
			void *context)
{
	GHashTableIter iterator;
	void *id, *value;

	series->listed = false;
	g_hash_table_iter_init(&iterator, series->entries);
	while (g_hash_table_iter_next(&iterator, &id, &value)) {
		struct entry *entry = value;

		if (!entry->updated) {
			g_hash_table_iter_remove(&iterator);
			continue;
		}
		entry->updated = false;

		g_autofree char *label = label_entry(series, GPOINTER_TO_SIZE(id), entry);

		if (label)
			callback(context, label, true, entry->counts);
	}
	for (int sum = 0; sum < SUMS; sum++)
		if (series->sums[sum])
			callback(context, sum_labels[sum], false, series->sums[sum]);
}
