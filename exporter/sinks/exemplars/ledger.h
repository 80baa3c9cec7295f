/* The exemplars that each series has been given. Times are on the monotonic clock. */
#pragma once

#include "exporter/base/clock.h"
#include "exporter/metrics/snapshot.h"
#include "exporter/sinks/exemplars/exemplar.h"

/*
 * So that a spike survives until it is scraped, only a larger exemplar replaces it for this long.
 */
#define EXEMPLAR_HOLD_NS (120 * NS_PER_SECOND)
/* Then it is withdrawn: Prometheus would store it again and again once it has evicted it. */
#define EXEMPLAR_LIFE_NS (300 * NS_PER_SECOND)

struct ledger_entry {
	struct series_key key;
	struct series_exemplars exemplars; /* withdrawn ones too, to compare new ones with */
	int64_t shown_ns[CLASSIC_BUCKETS]; /* when each slot was filled */
	int64_t seen_ns[CLASSIC_BUCKETS];  /* when each last had a stall, shown or not */
	int64_t window_end_ns;		   /* of the last window that gave it an exemplar */
	char labels[];			   /* the key's */
};

/* A ledger is a set of entries, looked up by `struct series_key`. */
GHashTable *ledger_new(void);

/* Forgets the exemplars that are half an hour old, and the series that are left with none. */
void ledger_prune(GHashTable *ledger, int64_t now_ns);

/* Whether Prometheus would take an exemplar from `window` as later than the series' others. */
bool ledger_is_later(const struct ledger_entry *entry, unsigned int slot,
		     const struct window *window, int64_t timestamp_ms);

void ledger_record(GHashTable *ledger, const struct series_key *key, unsigned int slot,
		   const struct window *window, const struct exemplar *exemplar, int64_t now_ns);

/* A copy of those that are not withdrawn, as `struct exposition` takes them. */
GHashTable *ledger_shown(GHashTable *ledger, int64_t now_ns);
