#include "exporter/sinks/exemplars/ledger.h"

#include <string.h>

#define MEMORY_NS (1800 * NS_PER_SECOND)

GHashTable *ledger_new(void)
{
	return g_hash_table_new_full(series_key_hash, series_key_equal, g_free, NULL);
}

static bool is_younger(const struct ledger_entry *entry, unsigned int slot, int64_t age_ns,
		       int64_t now_ns)
{
	return entry->exemplars.slots[slot].timestamp_ms && now_ns - entry->shown_ns[slot] < age_ns;
}

/* Empties the slots of at least that age, and returns whether any is left. */
static bool keep_younger(struct ledger_entry *entry, int64_t age_ns, int64_t now_ns)
{
	bool any = false;

	for (unsigned int slot = 0; slot < CLASSIC_BUCKETS; slot++) {
		if (is_younger(entry, slot, age_ns, now_ns))
			any = true;
		else
			entry->exemplars.slots[slot] = (struct exemplar){ 0 };
	}
	return any;
}

static struct ledger_entry *entry_copy(const struct ledger_entry *model)
{
	struct ledger_entry *entry = g_malloc(sizeof(*entry) + model->key.labels_bytes);

	*entry = *model;
	entry->key.labels = memcpy(entry->labels, model->key.labels, model->key.labels_bytes);
	return entry;
}

void ledger_prune(GHashTable *ledger, int64_t now_ns)
{
	GHashTableIter iter;
	void *entry;

	g_hash_table_iter_init(&iter, ledger);
	while (g_hash_table_iter_next(&iter, &entry, NULL))
		if (!keep_younger(entry, MEMORY_NS, now_ns))
			g_hash_table_iter_remove(&iter);
}

/* The buckets of a native histogram are one series, so no bucket may go back to an older window. */
bool ledger_is_later(const struct ledger_entry *entry, unsigned int slot,
		     const struct window *window, int64_t timestamp_ms)
{
	if (window->start_ns < entry->window_end_ns && window->end_ns != entry->window_end_ns)
		return false;
	/* Prometheus can lose a millisecond when it reads a timestamp from text. */
	return timestamp_ms > entry->exemplars.slots[slot].timestamp_ms + 1;
}

void ledger_record(GHashTable *ledger, const struct series_key *key, unsigned int slot,
		   const struct window *window, const struct exemplar *exemplar, int64_t now_ns)
{
	struct ledger_entry *entry = g_hash_table_lookup(ledger, key);

	if (!entry) {
		entry = entry_copy(&(struct ledger_entry){ .key = *key });
		g_hash_table_add(ledger, entry);
	}

	struct series_exemplars *exemplars = &entry->exemplars;

	if (!is_younger(entry, exemplars->lead, EXEMPLAR_HOLD_NS, now_ns) ||
	    exemplar->value > exemplars->slots[exemplars->lead].value)
		exemplars->lead = slot;
	exemplars->slots[slot] = *exemplar;
	entry->shown_ns[slot] = entry->seen_ns[slot] = now_ns;
	entry->window_end_ns = window->end_ns;
}

GHashTable *ledger_shown(GHashTable *ledger, int64_t now_ns)
{
	GHashTable *shown = ledger_new();
	GHashTableIter iter;
	void *entry;

	g_hash_table_iter_init(&iter, ledger);
	while (g_hash_table_iter_next(&iter, &entry, NULL)) {
		struct ledger_entry *copy = entry_copy(entry);

		if (keep_younger(copy, EXEMPLAR_LIFE_NS, now_ns))
			g_hash_table_insert(shown, copy, &copy->exemplars);
		else
			g_free(copy);
	}
	return shown;
}
