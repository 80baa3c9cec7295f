/* What a scrape shows beside a series: a value, its time, and the id of its profile. */
#pragma once

#include "exporter/metrics/buckets.h"
#include "exporter/model/id.h"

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
