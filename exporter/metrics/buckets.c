#include "exporter/metrics/buckets.h"

#include <math.h>

#define LOWEST_EXPONENT (-16)

const struct classic_bound classic_bounds[CLASSIC_BUCKETS] = {
	{ 0x1p-16, "1.52587890625e-05" },
	{ 0x1p-14, "6.103515625e-05" },
	{ 0x1p-12, "0.000244140625" },
	{ 0x1p-10, "0.0009765625" },
	{ 0x1p-8, "0.00390625" },
	{ 0x1p-6, "0.015625" },
	{ 0x1p-4, "0.0625" },
	{ 0x1p-2, "0.25" },
	{ 1, "1.0" },
	{ 4, "4.0" },
	{ 16, "16.0" },
	{ INFINITY, "+Inf" },
};

unsigned int classic_bucket_of(double seconds)
{
	unsigned int bucket = 0;

	while (seconds > classic_bounds[bucket].seconds)
		bucket++;
	return bucket;
}

void classic_counts(const struct metric_histogram *histogram, uint64_t ret[CLASSIC_BUCKETS])
{
	uint64_t count = 0;
	int fine = 0;

	for (int bucket = 0; bucket < CLASSIC_BUCKETS; bucket++) {
		int last = bucket < CLASSIC_BUCKETS - 1 ?
				   LOWEST_EXPONENT + 2 * bucket - METRIC_HISTOGRAM_MIN_EXPONENT :
				   METRIC_HISTOGRAM_BUCKETS - 1;

		while (fine <= last)
			count += histogram->buckets[fine++];
		ret[bucket] = count;
	}
}
