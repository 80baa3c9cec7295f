/* Prometheus's delimited protobuf, the only exposition that has native histograms. */
#include <math.h>
#include <stdlib.h>

#include "exporter/base/clock.h"
#include "exporter/base/protobuf.h"
#include "exporter/formats/metrics/exposition.h"

/* The numbers of the fields in io.prometheus.client's metrics.proto, a message to a line. */
/* clang-format off */
enum field {
	FAMILY_NAME = 1, FAMILY_HELP, FAMILY_TYPE, FAMILY_METRIC,
	SERIES_LABEL = 1, SERIES_GAUGE, SERIES_COUNTER, SERIES_HISTOGRAM = 7,
	LABEL_NAME = 1, LABEL_VALUE,
	SCALAR_VALUE = 1, COUNTER_EXEMPLAR,
	HISTOGRAM_COUNT = 1, HISTOGRAM_SUM, HISTOGRAM_BUCKET, HISTOGRAM_SCHEMA = 5, ZERO_THRESHOLD,
		ZERO_COUNT, POSITIVE_SPAN = 12, POSITIVE_DELTA, HISTOGRAM_EXEMPLAR = 16,
	BUCKET_COUNT = 1, BUCKET_BOUND, BUCKET_EXEMPLAR,
	SPAN_OFFSET = 1, SPAN_LENGTH,
	EXEMPLAR_LABEL = 1, EXEMPLAR_VALUE, EXEMPLAR_TIME,
	TIME_SECONDS = 1, TIME_NANOS,
};
/* clang-format on */

static void put_label(GString *out, enum field field, const char *name, const char *value)
{
	size_t start = protobuf_begin(out, field);

	protobuf_put_text(out, LABEL_NAME, name);
	protobuf_put_text(out, LABEL_VALUE, value);
	protobuf_end(out, start);
}

/* Writes nothing for an empty slot. */
static void put_exemplar(const struct exposition *exposition, enum field field,
			 const struct exemplar *exemplar)
{
	GString *out = exposition->out;

	if (!exemplar->timestamp_ms)
		return;

	size_t start = protobuf_begin(out, field);

	put_label(out, EXEMPLAR_LABEL, EXEMPLAR_ID_LABEL, exemplar->id.text);
	if (exposition->url_prefix) {
		g_autofree char *url = g_strconcat(exposition->url_prefix, exemplar->id.text, NULL);

		put_label(out, EXEMPLAR_LABEL, EXEMPLAR_URL_LABEL, url);
	}
	if (exemplar_trace_id(exemplar, exposition->url_prefix)[0])
		put_label(out, EXEMPLAR_LABEL, LABEL_TRACE_ID, exemplar->trace_id);
	protobuf_put_double(out, EXEMPLAR_VALUE, exemplar->value);

	size_t time = protobuf_begin(out, EXEMPLAR_TIME);

	protobuf_put_number(out, TIME_SECONDS, exemplar->timestamp_ms / 1000);
	protobuf_put_number(out, TIME_NANOS, exemplar->timestamp_ms % 1000 * NS_PER_MS);
	protobuf_end(out, time);
	protobuf_end(out, start);
}

/*
 * Before 2.51, Prometheus gives a native histogram the exemplar of its lowest classic bucket. A
 * short wait would then hide a long one, so only the lead goes on a bucket.
 */
static void put_classic_part(const struct exposition *exposition,
			     const struct metric_histogram *histogram,
			     const struct series_exemplars *exemplars)
{
	GString *out = exposition->out;
	uint64_t counts[CLASSIC_BUCKETS];

	classic_counts(histogram, counts);
	protobuf_put_number(out, HISTOGRAM_COUNT, counts[CLASSIC_BUCKETS - 1]);
	protobuf_put_double(out, HISTOGRAM_SUM, histogram->sum_seconds);
	for (unsigned int i = 0; i < CLASSIC_BUCKETS; i++) {
		size_t start = protobuf_begin(out, HISTOGRAM_BUCKET);

		protobuf_put_number(out, BUCKET_COUNT, counts[i]);
		protobuf_put_double(out, BUCKET_BOUND, classic_bounds[i].seconds);
		if (i == exemplars->lead)
			put_exemplar(exposition, BUCKET_EXEMPLAR, &exemplars->slots[i]);
		protobuf_end(out, start);
	}
}

/* In schema 0, the bucket with index k ends at 2^k. Our first bucket is the zero bucket. */
static void put_native_part(GString *out, const uint64_t *buckets)
{
	int first = 1, end = METRIC_HISTOGRAM_BUCKETS;

	protobuf_put_signed(out, HISTOGRAM_SCHEMA, 0);
	protobuf_put_double(out, ZERO_THRESHOLD, ldexp(1, METRIC_HISTOGRAM_MIN_EXPONENT));
	protobuf_put_number(out, ZERO_COUNT, buckets[0]);

	while (first < end && !buckets[first])
		first++;
	while (first < end && !buckets[end - 1])
		end--;
	if (first == end)
		return;

	size_t span = protobuf_begin(out, POSITIVE_SPAN);

	protobuf_put_signed(out, SPAN_OFFSET, METRIC_HISTOGRAM_MIN_EXPONENT + first);
	protobuf_put_number(out, SPAN_LENGTH, end - first);
	protobuf_end(out, span);
	for (int i = first; i < end; i++)
		protobuf_put_signed(out, POSITIVE_DELTA,
				    buckets[i] - (i > first ? buckets[i - 1] : 0));
}

static int compare_times(const void *a, const void *b)
{
	const struct exemplar *x = a, *y = b;

	return (x->timestamp_ms > y->timestamp_ms) - (x->timestamp_ms < y->timestamp_ms);
}

/* To Prometheus a native histogram is one series, whose exemplars must come in order of time. */
static void put_native_exemplars(const struct exposition *exposition,
				 const struct series_exemplars *exemplars)
{
	struct exemplar sorted[CLASSIC_BUCKETS];
	size_t count = 0;

	for (size_t i = 0; i < CLASSIC_BUCKETS; i++)
		if (exemplars->slots[i].timestamp_ms)
			sorted[count++] = exemplars->slots[i];
	qsort(sorted, count, sizeof(*sorted), compare_times);
	for (size_t i = 0; i < count; i++)
		put_exemplar(exposition, HISTOGRAM_EXEMPLAR, &sorted[i]);
}

static void put_value(const struct exposition *exposition, const struct series *series)
{
	static const enum field fields[] = {
		[METRIC_COUNTER] = SERIES_COUNTER,
		[METRIC_GAUGE] = SERIES_GAUGE,
		[METRIC_HISTOGRAM] = SERIES_HISTOGRAM,
	};
	const struct series_exemplars *exemplars = exposition_exemplars(exposition, series);
	enum metric_type type = series->key.family->type;
	size_t start = protobuf_begin(exposition->out, fields[type]);

	if (type == METRIC_HISTOGRAM) {
		put_classic_part(exposition, series->histogram, exemplars);
		put_native_part(exposition->out, series->histogram->buckets);
		put_native_exemplars(exposition, exemplars);
	} else {
		protobuf_put_double(exposition->out, SCALAR_VALUE, series->value);
	}
	if (type == METRIC_COUNTER)
		put_exemplar(exposition, COUNTER_EXEMPLAR, &exemplars->slots[0]);
	protobuf_end(exposition->out, start);
}

static void put_series(const struct exposition *exposition, const struct series *series)
{
	size_t start = protobuf_begin(exposition->out, FAMILY_METRIC);
	const char *value = series->key.labels;

	for (const char *const *name = series->key.family->labels; *name; name++) {
		put_label(exposition->out, SERIES_LABEL, *name, value);
		value += strlen(value) + 1;
	}
	put_value(exposition, series);
	protobuf_end(exposition->out, start);
}

static size_t begin_family(const struct exposition *exposition, const struct metric_family *family)
{
	static const int types[] = {
		[METRIC_COUNTER] = 0, [METRIC_GAUGE] = 1, [METRIC_HISTOGRAM] = 4
	};
	size_t start = delimited_begin(exposition->out);

	protobuf_put_text(exposition->out, FAMILY_NAME, family->name);
	protobuf_put_text(exposition->out, FAMILY_HELP, family->help);
	protobuf_put_number(exposition->out, FAMILY_TYPE, types[family->type]);
	return start;
}

/*
 * Prometheus keeps its place in a native histogram's exemplars when it goes on to the family's next
 * series, and so skips as many of that one's (3.16, model/textparse). A new message resets the
 * place.
 */
static bool ends_message(const struct exposition *exposition, const struct series *series)
{
	if (!exposition->is_for_prometheus || series->key.family->type != METRIC_HISTOGRAM)
		return false;

	const struct series_exemplars *exemplars = exposition_exemplars(exposition, series);

	for (size_t i = 0; i < CLASSIC_BUCKETS; i++)
		if (exemplars->slots[i].timestamp_ms)
			return true;
	return false;
}

void delimited_add_family(const struct exposition *exposition, const struct metric_family *family,
			  const GPtrArray *series)
{
	size_t start = begin_family(exposition, family);

	for (guint i = 0; i < series->len; i++) {
		put_series(exposition, series->pdata[i]);
		if (i + 1 < series->len && ends_message(exposition, series->pdata[i])) {
			delimited_end(exposition->out, start);
			start = begin_family(exposition, family);
		}
	}
	delimited_end(exposition->out, start);
}
