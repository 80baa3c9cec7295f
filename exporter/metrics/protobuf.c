/*
 * Delimited protobuf, the only format with native histograms.
 *
 * Messages that follow one another merge, so a family is written as its metadata and then one small
 * message for each series. All of those are built on the stack.
 */
#include "exporter/metrics/exposition.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "exporter/base/clock.h"
#include "exporter/metrics/prometheus.pb-c.h"

struct label_messages {
	Prom__Label labels[METRIC_MAX_LABELS], *list[METRIC_MAX_LABELS];
};

struct exemplar_messages {
	Prom__Exemplar exemplar;
	Prom__Timestamp timestamp;
	struct label_messages labels;
	char url[EXEMPLAR_MAX_CHARACTERS];
};

struct histogram_messages {
	Prom__Histogram histogram;
	Prom__Bucket buckets[CLASSIC_BUCKETS], *bucket_list[CLASSIC_BUCKETS];
	Prom__Span span, *span_list[1];
	int64_t deltas[METRIC_HISTOGRAM_BUCKETS];
	struct exemplar_messages exemplars[CLASSIC_BUCKETS];
	Prom__Exemplar *exemplar_list[CLASSIC_BUCKETS];
};

static void set_label(struct label_messages *m, size_t i, const char *name, const char *value)
{
	prom__label__init(&m->labels[i]);
	m->labels[i].name = (char *)name;
	m->labels[i].value = (char *)value;
	m->list[i] = &m->labels[i];
}

/* Returns NULL for an empty slot. */
static Prom__Exemplar *build_exemplar(struct exemplar_messages *m, const struct exemplar *exemplar,
				      const char *url_prefix)
{
	if (!exemplar->timestamp_ms)
		return NULL;

	prom__timestamp__init(&m->timestamp);
	m->timestamp.seconds = exemplar->timestamp_ms / 1000;
	m->timestamp.nanos = exemplar->timestamp_ms % 1000 * NS_PER_MS;

	prom__exemplar__init(&m->exemplar);
	m->exemplar.value = exemplar->value;
	m->exemplar.timestamp = &m->timestamp;
	m->exemplar.labels = m->labels.list;
	set_label(&m->labels, m->exemplar.n_labels++, EXEMPLAR_ID_LABEL, exemplar->id.text);
	if (url_prefix) {
		snprintf(m->url, sizeof(m->url), "%s%s", url_prefix, exemplar->id.text);
		set_label(&m->labels, m->exemplar.n_labels++, EXEMPLAR_URL_LABEL, m->url);
	}
	return &m->exemplar;
}

static void build_classic_buckets(struct histogram_messages *m, const struct metric_histogram *from)
{
	uint64_t counts[CLASSIC_BUCKETS];

	classic_counts(from, counts);
	for (int i = 0; i < CLASSIC_BUCKETS; i++) {
		prom__bucket__init(&m->buckets[i]);
		m->buckets[i].cumulative_count = counts[i];
		m->buckets[i].upper_bound = classic_bounds[i].seconds;
		m->bucket_list[i] = &m->buckets[i];
	}
	m->histogram.count = counts[CLASSIC_BUCKETS - 1];
	m->histogram.buckets = m->bucket_list;
	m->histogram.n_buckets = CLASSIC_BUCKETS;
}

/* In schema 0, the bucket with index k ends at 2^k. Our first bucket is the zero bucket. */
static void build_native_buckets(struct histogram_messages *m, const struct metric_histogram *from)
{
	int first = 1, end = METRIC_HISTOGRAM_BUCKETS;

	m->histogram.zero_threshold = ldexp(1, METRIC_HISTOGRAM_MIN_EXPONENT);
	m->histogram.zero_count = from->buckets[0];

	while (first < end && !from->buckets[first])
		first++;
	while (first < end && !from->buckets[end - 1])
		end--;
	if (first == end)
		return;

	prom__span__init(&m->span);
	m->span.offset = METRIC_HISTOGRAM_MIN_EXPONENT + first;
	m->span.length = end - first;
	m->span_list[0] = &m->span;
	m->histogram.spans = m->span_list;
	m->histogram.n_spans = 1;

	for (int i = first; i < end; i++)
		m->deltas[i - first] = from->buckets[i] - (i > first ? from->buckets[i - 1] : 0);
	m->histogram.deltas = m->deltas;
	m->histogram.n_deltas = end - first;
}

static int compare_times(const void *a, const void *b)
{
	const Prom__Timestamp *x = (*(Prom__Exemplar *const *)a)->timestamp;
	const Prom__Timestamp *y = (*(Prom__Exemplar *const *)b)->timestamp;

	return x->seconds != y->seconds ? (x->seconds > y->seconds ? 1 : -1) : x->nanos - y->nanos;
}

/*
 * To Prometheus a native histogram is one series, whose exemplars must come in the order of time.
 * From 2.51 it reads the histogram's own list. Before that it took the exemplar of the lowest
 * classic bucket, where a short wait would hide a long one, so only the lead goes on a bucket.
 */
static void build_histogram_exemplars(struct histogram_messages *m,
				      const struct series_exemplars *from, const char *url_prefix)
{
	for (unsigned int i = 0; i < CLASSIC_BUCKETS; i++) {
		Prom__Exemplar *exemplar =
			build_exemplar(&m->exemplars[i], &from->slots[i], url_prefix);

		if (exemplar)
			m->exemplar_list[m->histogram.n_exemplars++] = exemplar;
		if (i == from->lead)
			m->buckets[i].exemplar = exemplar;
	}
	qsort(m->exemplar_list, m->histogram.n_exemplars, sizeof(Prom__Exemplar *), compare_times);
	m->histogram.exemplars = m->exemplar_list;
}

static void append_message(GString *out, const Prom__Family *family)
{
	size_t start = out->len;

	g_string_set_size(out, start + prom__family__get_packed_size(family));
	prom__family__pack(family, (uint8_t *)out->str + start);
}

static void append_series(const struct exposition *exposition, const struct series *series)
{
	const struct series_exemplars *exemplars = exposition_exemplars(exposition, series);
	const struct metric_family *about = series->key.family;
	Prom__Metric metric = PROM__METRIC__INIT;
	Prom__Scalar scalar = PROM__SCALAR__INIT;
	Prom__Family family = PROM__FAMILY__INIT;
	struct histogram_messages histogram;
	struct exemplar_messages exemplar;
	struct label_messages labels;

	for (const char *value = series->key.labels; about->labels[metric.n_labels];
	     value += strlen(value) + 1, metric.n_labels++)
		set_label(&labels, metric.n_labels, about->labels[metric.n_labels], value);
	metric.labels = labels.list;

	scalar.value = series->value;
	if (about->type == METRIC_GAUGE) {
		metric.gauge = &scalar;
	} else if (about->type == METRIC_COUNTER) {
		scalar.exemplar =
			build_exemplar(&exemplar, &exemplars->slots[0], exposition->url_prefix);
		metric.counter = &scalar;
	} else {
		prom__histogram__init(&histogram.histogram);
		histogram.histogram.sum = series->histogram->sum_seconds;
		build_classic_buckets(&histogram, series->histogram);
		build_native_buckets(&histogram, series->histogram);
		build_histogram_exemplars(&histogram, exemplars, exposition->url_prefix);
		metric.histogram = &histogram.histogram;
	}

	family.metrics = (Prom__Metric *[]){ &metric };
	family.n_metrics = 1;
	append_message(exposition->out, &family);
}

/* Puts the length of all from `start` on before it, as a varint. */
static void delimit(GString *out, size_t start)
{
	size_t length = out->len - start, used = 0;
	char varint[10];

	for (; length >= 0x80; length >>= 7)
		varint[used++] = length | 0x80;
	varint[used++] = length;
	g_string_insert_len(out, start, varint, used);
}

void protobuf_add_family(const struct exposition *exposition, const struct metric_family *family,
			 const GPtrArray *series)
{
	static const Prom__Family__Type types[] = {
		[METRIC_COUNTER] = PROM__FAMILY__TYPE__COUNTER,
		[METRIC_GAUGE] = PROM__FAMILY__TYPE__GAUGE,
		[METRIC_HISTOGRAM] = PROM__FAMILY__TYPE__HISTOGRAM,
	};
	Prom__Family metadata = PROM__FAMILY__INIT;
	size_t start = exposition->out->len;

	metadata.name = (char *)family->name;
	metadata.help = (char *)family->help;
	metadata.has_type = true;
	metadata.type = types[family->type];
	append_message(exposition->out, &metadata);
	for (guint i = 0; i < series->len; i++)
		append_series(exposition, series->pdata[i]);
	delimit(exposition->out, start);
}
