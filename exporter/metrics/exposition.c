#include "exporter/metrics/exposition.h"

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

void exposition_add(const struct exposition *exposition, const struct snapshot *snapshot)
{
	for (unsigned int i = 0; i < snapshot->n_families; i++) {
		if (!snapshot->series[i]->len)
			continue;
		if (exposition->format == EXPOSITION_PROTOBUF)
			protobuf_add_family(exposition, &snapshot->families[i],
					    snapshot->series[i]);
		else
			text_add_family(exposition, &snapshot->families[i], snapshot->series[i]);
	}
}

void exposition_end(const struct exposition *exposition)
{
	if (exposition->format == EXPOSITION_OPENMETRICS)
		g_string_append(exposition->out, "# EOF\n");
}

const struct series_exemplars *exposition_exemplars(const struct exposition *exposition,
						    const struct series *series)
{
	static const struct series_exemplars none;

	if (!exposition->exemplars || !series->key.family->linked)
		return &none;
	return g_hash_table_lookup(exposition->exemplars, &series->key) ?: &none;
}
