/* Writes snapshots in the formats that Prometheus scrapes. */
#pragma once

#include "exporter/base/gzip.h"
#include "exporter/metrics/buckets.h"
#include "exporter/metrics/snapshot.h"
#include "exporter/profile/id.h"

enum exposition_format {
	EXPOSITION_TEXT,
	EXPOSITION_OPENMETRICS,
	EXPOSITION_PROTOBUF,
};

#define EXEMPLAR_ID_LABEL "profile_id"
#define EXEMPLAR_URL_LABEL "profile_url"
/* In the names and values of an exemplar's labels together. Prometheus drops one that has more. */
#define EXEMPLAR_MAX_CHARACTERS 128

struct exemplar {
	int64_t timestamp_ms; /* 0 where there is no exemplar */
	double value;
	struct profile_id id;
};

/* The exemplars of one series. */
struct series_exemplars {
	struct exemplar slots[CLASSIC_BUCKETS]; /* by bucket; a counter uses the first */
	unsigned int lead; /* the slot for a reader that takes only one for a whole histogram */
};

struct exposition {
	enum exposition_format format;
	GString *out;
	GHashTable *exemplars;	/* from `struct series_key` to `struct series_exemplars`, or NULL */
	const char *url_prefix; /* makes an id a profile_url, or NULL; it needs no escaping */
	struct gzip *gzip;	/* takes what is in `out` from time to time, or NULL */
};

const char *exposition_content_type(enum exposition_format format);

/* Families with no series are left out. */
void exposition_add(const struct exposition *exposition, const struct snapshot *snapshot);
void exposition_end(const struct exposition *exposition);

/* For the writers of the formats. `series` holds at least one. */
void text_add_family(const struct exposition *exposition, const struct metric_family *family,
		     const GPtrArray *series);
void protobuf_add_family(const struct exposition *exposition, const struct metric_family *family,
			 const GPtrArray *series);
/* Where nothing that has been written will change. */
void exposition_flush(const struct exposition *exposition);
/* Never NULL. */
const struct series_exemplars *exposition_exemplars(const struct exposition *exposition,
						    const struct series *series);
