#include "exporter/stacks/program_labels.h"

#include "exporter/base/clock.h"
#include "exporter/base/generations.h"
#include "exporter/base/hash.h"
#include "exporter/model/trace_ids.h"

#define PERIOD_NS (600 * NS_PER_SECOND)
/* These two are for the whole host. */
#define MAX_SETS_IN_WINDOW 16384
#define MAX_ADMITTED 65536

struct program_labels {
	struct generations sets; /* of struct labels, by id */
	/* A hash of each key, value and set that has been admitted, and how many each owner has. */
	GHashTable *admitted, *counts;
	int64_t period_end_ns;
	__u64 *limit_count;
};

struct program_labels *program_labels_new(__u64 *limit_count)
{
	struct program_labels *labels = g_new0(struct program_labels, 1);

	labels->sets = generations_new((GDestroyNotify)labels_unref);
	labels->admitted = g_hash_table_new(wide_key_hash, NULL);
	labels->counts = g_hash_table_new(wide_key_hash, NULL);
	labels->limit_count = limit_count;
	return labels;
}

void program_labels_free(struct program_labels *labels)
{
	if (!labels)
		return;
	generations_clear(&labels->sets);
	g_hash_table_unref(labels->admitted);
	g_hash_table_unref(labels->counts);
	g_free(labels);
}

void program_labels_add(struct program_labels *labels, const struct record_labels *record)
{
	g_autoptr(GPtrArray) texts = g_ptr_array_new_with_free_func(g_free);
	struct label items[MAX_PROGRAM_LABELS];
	size_t n = 0;

	if (g_hash_table_size(labels->sets.recent) >= MAX_SETS_IN_WINDOW)
		return;
	for (uint32_t i = 0; i < MIN(record->n_labels, MAX_PROGRAM_LABELS); i++) {
		const struct program_label *label = &record->labels[i];

		if (!label->key[0])
			continue;
		g_ptr_array_add(texts, g_strdup_printf(LABEL_OWN_PREFIX "%.*s",
						       (int)sizeof(label->key), label->key));
		g_ptr_array_add(texts, g_strndup(label->value, sizeof(label->value)));
		items[n++] = (struct label){ texts->pdata[texts->len - 2],
					     texts->pdata[texts->len - 1] };
	}
	generations_add(&labels->sets, record_labels_id(record), labels_new(items, n));
}

static bool count_loss(struct program_labels *labels)
{
	__atomic_fetch_add(labels->limit_count, 1, __ATOMIC_RELAXED);
	return false;
}

/* Whether `owner` has that member already, or has room for it. Both are hashes. */
static bool admit(struct program_labels *labels, uint64_t owner, uint64_t member, unsigned int max)
{
	gpointer key = GSIZE_TO_POINTER(hash_mix(owner, member));
	guint count =
		GPOINTER_TO_UINT(g_hash_table_lookup(labels->counts, GSIZE_TO_POINTER(owner)));

	if (g_hash_table_contains(labels->admitted, key))
		return true;
	if (count >= max || g_hash_table_size(labels->admitted) >= MAX_ADMITTED)
		return count_loss(labels);
	g_hash_table_add(labels->admitted, key);
	g_hash_table_insert(labels->counts, GSIZE_TO_POINTER(owner), GUINT_TO_POINTER(count + 1));
	return true;
}

static bool take_id(struct trace_ids *ids, const struct label *label)
{
	return trace_ids_take(ids, label->key + strlen(LABEL_OWN_PREFIX), label->value);
}

struct labels *program_labels_join_ids(struct program_labels *labels, const struct origin *origin,
				       struct labels *base)
{
	const struct labels *own = generations_find(&labels->sets, origin->labels_id);
	struct trace_ids ids = {};

	for (uint32_t i = 0; own && i < own->count; i++)
		take_id(&ids, &own->items[i]);
	return labels_with_ids(base, &ids);
}

struct labels *program_labels_join(struct program_labels *labels, const struct origin *origin,
				   struct labels *base)
{
	const struct labels *own = generations_find(&labels->sets, origin->labels_id);
	uint64_t cgroup = hash_bytes(&origin->cgroup_id, sizeof(origin->cgroup_id)), set = 0;
	struct label kept[MAX_PROGRAM_LABELS];
	struct trace_ids ids = {};
	size_t n = 0;

	if (!own)
		count_loss(labels);
	for (uint32_t i = 0; own && i < own->count; i++) {
		uint64_t key = hash_text(own->items[i].key);

		if (take_id(&ids, &own->items[i]) ||
		    !admit(labels, cgroup, key, PROGRAM_LABELS_MAX_KEYS))
			continue;
		kept[n] = own->items[i];
		if (!admit(labels, hash_mix(cgroup, key), hash_text(kept[n].value),
			   PROGRAM_LABELS_MAX_VALUES))
			kept[n].value = PROGRAM_LABEL_OTHER;
		set = hash_mix(hash_mix(set, key), hash_text(kept[n++].value));
	}
	if (n && !admit(labels, ~cgroup, set, PROGRAM_LABELS_MAX_SETS))
		for (size_t i = 0; i < n; i++)
			kept[i].value = PROGRAM_LABEL_OTHER;

	AUTO(labels_unref) struct labels *joined = labels_with(base, kept, n);

	return labels_with_ids(joined, &ids);
}

void program_labels_end_window(struct program_labels *labels, int64_t now_ns)
{
	generations_turn(&labels->sets, 0);
	labels->period_end_ns = labels->period_end_ns ?: now_ns + PERIOD_NS;
	if (now_ns < labels->period_end_ns)
		return;
	labels->period_end_ns = now_ns + PERIOD_NS;
	g_hash_table_remove_all(labels->admitted);
	g_hash_table_remove_all(labels->counts);
}
