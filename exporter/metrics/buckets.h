/* The classic buckets of a histogram: the powers of four from 4^-8 to 4^2 seconds, then +Inf. */
#pragma once

#include <cpulens/collector.h>

#define CLASSIC_BUCKETS 12

struct classic_bound {
	double seconds;
	const char *text; /* as Prometheus 3 rewrites `le`, so that 2 and 3 store the same label */
};

extern const struct classic_bound classic_bounds[CLASSIC_BUCKETS];

/* The lowest bucket whose bound is at least `seconds`. */
unsigned int classic_bucket_of(double seconds);

/* Cumulative, so the last is the histogram's count. */
void classic_counts(const struct metric_histogram *histogram, uint64_t ret[CLASSIC_BUCKETS]);
