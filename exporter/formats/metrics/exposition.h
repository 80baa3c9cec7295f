/* Writes snapshots in the formats that Prometheus scrapes. */
#pragma once

#include "exporter/base/gzip.h"
#include "exporter/metrics/snapshot.h"
#include "exporter/sinks/exemplars/exemplar.h"

enum exposition_format {
	EXPOSITION_TEXT,
	EXPOSITION_OPENMETRICS,
	EXPOSITION_PROTOBUF,
};

struct exposition {
	enum exposition_format format;
	GString *out;
	GHashTable *exemplars;	/* from `struct series_key` to `struct series_exemplars`, or NULL */
	const char *url_prefix; /* makes an id a profile_url, or NULL; it needs no escaping */
	bool is_for_prometheus; /* the server itself, and not any other reader */
	struct gzip *gzip;	/* takes what is in `out` from time to time, or NULL */
};

const char *exposition_content_type(enum exposition_format format);

/* Families with no series are left out. */
void exposition_add(const struct exposition *exposition, const struct snapshot *snapshot);
/* Returns the whole reply, and frees `out` and `gzip`. */
GBytes *exposition_finish(const struct exposition *exposition);

/* For the writers of the formats. `series` holds at least one. */
void text_add_family(const struct exposition *exposition, const struct metric_family *family,
		     const GPtrArray *series);
void delimited_add_family(const struct exposition *exposition, const struct metric_family *family,
			  const GPtrArray *series);
/* Compresses what is in `out`, if there is enough. Call it only where none of that will change. */
void exposition_flush(const struct exposition *exposition);
/* Returns the series' exemplars, which may all be empty. Never NULL. */
const struct series_exemplars *exposition_exemplars(const struct exposition *exposition,
						    const struct series *series);
