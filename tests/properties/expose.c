/*
 * expose FORMAT_NUMBER HELP
 *
 * Writes the series on its standard input, each a `struct record`, in a format of /metrics.
 */
#include <stdio.h>

#include "exporter/formats/metrics/exposition.h"

struct record {
	uint64_t family;
	char labels[2][64];
	struct metric_histogram histogram; /* its sum is also the value of any other series */
	int64_t exemplar_ms;		   /* or 0 */
	double exemplar_value;
};

static void add_exemplar(GHashTable *exemplars, struct series *series, const struct record *record)
{
	struct series_exemplars *all = g_new0(struct series_exemplars, 1);

	all->lead = series->histogram ? classic_bucket_of(record->exemplar_value) : 0;
	all->slots[all->lead] =
		(struct exemplar){ record->exemplar_ms, record->exemplar_value, { "an-id" }, "" };
	g_hash_table_insert(exemplars, &series->key, all);
}

static struct snapshot *read_series(const struct metric_family *families, GHashTable *exemplars)
{
	g_autoptr(GArray) records = g_array_new(false, false, sizeof(struct record));
	struct metric_sink *sink = sink_new(families, SNAPSHOT_SCRAPE);
	unsigned int n_seen[METRIC_HISTOGRAM + 1] = {};
	struct error fault;

	for (struct record record; fread(&record, sizeof(record), 1, stdin);) {
		const char *const *labels = METRIC_LABELS(record.labels[0], record.labels[1]);

		if (record.family == METRIC_HISTOGRAM)
			metric_add_histogram(sink, record.family, labels, &record.histogram, NULL);
		else
			metric_add(sink, record.family, labels, record.histogram.sum_seconds);
		g_array_append_val(records, record);
	}

	struct snapshot *snapshot = sink_finish(sink, &fault);

	g_assert_cmpstr(fault.message, ==, "");
	for (guint i = 0; i < records->len; i++) {
		const struct record *record = &g_array_index(records, struct record, i);

		add_exemplar(exemplars,
			     snapshot->series[record->family]->pdata[n_seen[record->family]++],
			     record);
	}
	return snapshot;
}

int main(int argc, char **argv)
{
	if (argc != 3)
		return EXIT_FAILURE;

	const struct metric_family families[] = {
		[METRIC_COUNTER] = { "c_total", METRIC_COUNTER, argv[2], { "a", "b" }, true },
		[METRIC_GAUGE] = { "g", METRIC_GAUGE, argv[2], { "a", "b" }, false },
		[METRIC_HISTOGRAM] = { "h", METRIC_HISTOGRAM, argv[2], { "a", "b" }, true },
		{ 0 },
	};
	g_autoptr(GHashTable) exemplars =
		g_hash_table_new_full(series_key_hash, series_key_equal, NULL, g_free);
	AUTO(snapshot_unref) struct snapshot *snapshot = read_series(families, exemplars);
	const struct exposition exposition = { .format = g_ascii_digit_value(*argv[1]),
					       .out = g_string_new(NULL),
					       .exemplars = exemplars };

	exposition_add(&exposition, snapshot);

	g_autoptr(GBytes) reply = exposition_finish(&exposition);

	return fwrite(g_bytes_get_data(reply, NULL), g_bytes_get_size(reply), 1, stdout) ?
		       EXIT_SUCCESS :
		       EXIT_FAILURE;
}
