/*
 * The series of one run of one collector. A sink builds it, and refuses what cannot be exposed.
 * Once finished it does not change, and any thread may hold it.
 */
#pragma once

#include <cpulens/collector.h>
#include <glib.h>

#include "exporter/base/cleanup.h"

#define SNAPSHOT_MAX_SERIES 250000
#define SNAPSHOT_MAX_BYTES (64 << 20)

/* Identifies a series from one run to the next. */
struct series_key {
	const struct metric_family *family;
	const char *labels; /* the values in the family's order, each with its NUL */
	uint32_t labels_bytes;
	guint hash;
};

guint series_key_hash(gconstpointer key);
gboolean series_key_equal(gconstpointer a, gconstpointer b);

struct series {
	struct series_key key;
	double value;
	const struct metric_histogram *histogram; /* for a histogram, in a scrape */
	const struct profile_link *link;	  /* or NULL; kept only in a reading */
	double rate, previous_rate;		  /* per second, in a reading; 0 if unknown */
};

enum snapshot_purpose {
	SNAPSHOT_SCRAPE,
	SNAPSHOT_READING, /* at the end of a window: only the series that have a link */
};

struct snapshot {
	const struct metric_family *families;
	unsigned int n_families;
	GPtrArray **series; /* for each family, its `struct series` in the order of adding */
	GHashTable *index;  /* the set of all series, by their keys */
	GPtrArray *blocks;  /* the memory that they are in */

	int64_t start_ns, end_ns; /* of a reading: the wall-clock time that its rates cover */
};

struct metric_sink *sink_new(const struct metric_family *families, enum snapshot_purpose purpose);

/* Frees the sink. `ret_fault` describes the first series that was refused, or is "". */
struct snapshot *sink_finish(struct metric_sink *sink, struct error *ret_fault);

struct snapshot *snapshot_ref(struct snapshot *snapshot);
void snapshot_unref(struct snapshot *snapshot);
DEFINE_AUTO(struct snapshot, snapshot_unref)

/* Sets the rates of a reading's counters from `before`, which was taken `seconds` earlier. */
void snapshot_set_rates(struct snapshot *reading, const struct snapshot *before, double seconds);
