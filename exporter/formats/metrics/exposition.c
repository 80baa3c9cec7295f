#include "exporter/formats/metrics/exposition.h"

/*
 * A scrape is compressed in pieces of this size. The text then stays in the CPU's cache, and a
 * large scrape needs no fresh pages.
 */
#define PIECE_BYTES (96 << 10)

const char *exposition_content_type(enum exposition_format format)
{
	static const char *const types[] = {
		[EXPOSITION_TEXT] = "text/plain; version=0.0.4; charset=utf-8",
		[EXPOSITION_OPENMETRICS] =
			"application/openmetrics-text; version=1.0.0; charset=utf-8",
		[EXPOSITION_PROTOBUF] =
			"application/vnd.google.protobuf; proto=io.prometheus.client.MetricFamily; encoding=delimited",
	};

	return types[format];
}

void exposition_flush(const struct exposition *exposition)
{
	if (!exposition->gzip || exposition->out->len < PIECE_BYTES)
		return;
	gzip_add(exposition->gzip, exposition->out->str, exposition->out->len);
	g_string_truncate(exposition->out, 0);
}

void exposition_add(const struct exposition *exposition, const struct snapshot *snapshot)
{
	for (unsigned int i = 0; i < snapshot->n_families; i++) {
		if (!snapshot->series[i]->len)
			continue;
		exposition_flush(exposition);
		if (exposition->format == EXPOSITION_PROTOBUF)
			delimited_add_family(exposition, &snapshot->families[i],
					     snapshot->series[i]);
		else
			text_add_family(exposition, &snapshot->families[i], snapshot->series[i]);
	}
}

GBytes *exposition_finish(const struct exposition *exposition)
{
	g_autoptr(GString) out = exposition->out;

	if (exposition->format == EXPOSITION_OPENMETRICS)
		g_string_append(out, "# EOF\n");
	if (exposition->gzip)
		return gzip_finish(exposition->gzip, out->str, out->len);
	return g_string_free_to_bytes(g_steal_pointer(&out));
}

const struct series_exemplars *exposition_exemplars(const struct exposition *exposition,
						    const struct series *series)
{
	static const struct series_exemplars none;

	if (!exposition->exemplars || !series->key.family->linked)
		return &none;
	return g_hash_table_lookup(exposition->exemplars, &series->key) ?: &none;
}
