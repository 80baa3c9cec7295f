/* The two text formats: Prometheus's 0.0.4, and OpenMetrics 1.0, which adds exemplars. */
#include "exporter/formats/metrics/exposition.h"

#include "exporter/base/bytes.h"
#include "exporter/formats/metrics/number.h"
#include "exporter/metrics/family.h"

/* Writes the lines of one family. */
struct writer {
	const struct exposition *exposition;
	GString *out;
	const char *name;
	size_t name_bytes;
	GString *labels; /* of the current series: a="b",c="d" */
};

static inline void put(GString *out, const char *text)
{
	bytes_append(out, text, strlen(text));
}

/* Returns the end of `text`. */
static const char *put_escaped(GString *out, const char *text, const char *special)
{
	for (;; text++) {
		size_t plain = strcspn(text, special);

		bytes_append(out, text, plain);
		text += plain;
		if (!*text)
			return text;
		bytes_append(out, (char[]){ '\\', *text == '\n' ? 'n' : *text }, 2);
	}
}

static void put_double(GString *out, double value)
{
	char text[NUMBER_MAX_BYTES];

	bytes_append(out, text, number_put_double(text, value) - text);
}

static void put_integer(GString *out, uint64_t value)
{
	char text[NUMBER_MAX_BYTES];

	bytes_append(out, text, number_put_integer(text, value) - text);
}

static void set_labels(struct writer *writer, const struct series_key *key)
{
	const char *value = key->labels;

	writer->labels->len = 0;
	for (const char *const *name = key->family->labels; *name; name++) {
		if (writer->labels->len)
			put(writer->labels, ",");
		put(writer->labels, *name);
		put(writer->labels, "=\"");
		value = put_escaped(writer->labels, value, "\\\n\"") + 1;
		put(writer->labels, "\"");
	}
}

/* Writes a line up to its value. `le` is a bucket's bound, or NULL. */
static inline void begin_line(struct writer *writer, const char *suffix, const char *le)
{
	GString *out = writer->out, *labels = writer->labels;

	bytes_append(out, writer->name, writer->name_bytes);
	put(out, suffix);
	if (!labels->len && !le) {
		put(out, " ");
		return;
	}
	put(out, "{");
	bytes_append(out, labels->str, labels->len);
	if (le) {
		put(out, labels->len ? ",le=\"" : "le=\"");
		put(out, le);
		put(out, "\"");
	}
	put(out, "} ");
}

static void end_line(struct writer *writer, const struct exemplar *exemplar)
{
	const char *url_prefix = writer->exposition->url_prefix;
	GString *out = writer->out;

	if (exemplar->timestamp_ms) {
		g_string_append_printf(out, " # {" EXEMPLAR_ID_LABEL "=\"%s\"", exemplar->id.text);
		if (url_prefix)
			g_string_append_printf(out, "," EXEMPLAR_URL_LABEL "=\"%s%s\"", url_prefix,
					       exemplar->id.text);
		if (exemplar_trace_id(exemplar, url_prefix)[0])
			g_string_append_printf(out, "," LABEL_TRACE_ID "=\"%s\"",
					       exemplar->trace_id);
		put(out, "} ");
		put_double(out, exemplar->value);
		put(out, " ");
		put_double(out, exemplar->timestamp_ms / 1000.0);
	}
	put(out, "\n");
}

static void put_histogram(struct writer *writer, const struct metric_histogram *histogram,
			  const struct series_exemplars *exemplars)
{
	uint64_t counts[CLASSIC_BUCKETS];

	classic_counts(histogram, counts);
	for (int i = 0; i < CLASSIC_BUCKETS; i++) {
		begin_line(writer, "_bucket", classic_bounds[i].text);
		put_integer(writer->out, counts[i]);
		end_line(writer, &exemplars->slots[i]);
	}
	begin_line(writer, "_sum", NULL);
	put_double(writer->out, histogram->sum_seconds);
	put(writer->out, "\n");
	begin_line(writer, "_count", NULL);
	put_integer(writer->out, counts[CLASSIC_BUCKETS - 1]);
	put(writer->out, "\n");
}

static void put_metadata(struct writer *writer, const struct metric_family *family)
{
	bool openmetrics = writer->exposition->format == EXPOSITION_OPENMETRICS;
	size_t name_bytes = openmetrics ? family_stem_bytes(family) : writer->name_bytes;
	GString *out = writer->out;

	put(out, "# HELP ");
	bytes_append(out, family->name, name_bytes);
	put(out, " ");
	put_escaped(out, family->help, openmetrics ? "\\\n\"" : "\\\n");
	put(out, "\n# TYPE ");
	bytes_append(out, family->name, name_bytes);
	put(out, " ");
	put(out, family_type_name(family));
	put(out, "\n");
}

void text_add_family(const struct exposition *exposition, const struct metric_family *family,
		     const GPtrArray *series)
{
	g_autoptr(GString) labels = g_string_new(NULL);
	struct writer writer = {
		.exposition = exposition,
		.out = exposition->out,
		.name = family->name,
		.name_bytes = strlen(family->name),
		.labels = labels,
	};

	put_metadata(&writer, family);
	for (guint i = 0; i < series->len; i++) {
		const struct series *one = series->pdata[i];
		const struct series_exemplars *exemplars = exposition_exemplars(exposition, one);

		exposition_flush(exposition);
		set_labels(&writer, &one->key);
		if (one->histogram) {
			put_histogram(&writer, one->histogram, exemplars);
			continue;
		}
		begin_line(&writer, "", NULL);
		put_double(writer.out, one->value);
		end_line(&writer, &exemplars->slots[0]);
	}
}
