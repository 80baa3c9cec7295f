/* What a scrape shows beside a series: a value, its time, and the id of its profile. */
#pragma once

#include <string.h>

#include "exporter/metrics/buckets.h"
#include "exporter/model/id.h"
#include "exporter/model/trace_ids.h"

#define EXEMPLAR_ID_LABEL "profile_id"
#define EXEMPLAR_URL_LABEL "profile_url"
/* In the names and values of an exemplar's labels together. Prometheus drops one that has more. */
#define EXEMPLAR_MAX_CHARACTERS 128

struct exemplar {
	int64_t timestamp_ms; /* 0 where there is no exemplar */
	double value;
	struct profile_id id;
	char trace_id[TRACE_ID_DIGITS + 1]; /* of a stall, or empty */
};

/* Returns "" if it would not fit beside the other labels. `url_prefix` may be NULL. */
static inline const char *exemplar_trace_id(const struct exemplar *exemplar, const char *url_prefix)
{
	size_t id_length = strlen(exemplar->id.text);
	size_t total = strlen(EXEMPLAR_ID_LABEL LABEL_TRACE_ID) + id_length + TRACE_ID_DIGITS;

	if (url_prefix)
		total += strlen(EXEMPLAR_URL_LABEL) + strlen(url_prefix) + id_length;
	return total <= EXEMPLAR_MAX_CHARACTERS ? exemplar->trace_id : "";
}

/* The exemplars of one series. */
struct series_exemplars {
	struct exemplar slots[CLASSIC_BUCKETS]; /* by bucket; a counter uses the first */
	unsigned int lead; /* the slot for a reader that takes only one for a whole histogram */
};
