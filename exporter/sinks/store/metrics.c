#include "exporter/sinks/store/metrics.h"

#include "exporter/base/clock.h"
#include "exporter/sinks/store/history.h"

enum {
	OLDEST,
	SIZE,
	WRITTEN,
	DROPPED,
	WRITE_SECONDS,
	ERRORS,
	DAMAGED
};

static const struct metric_family storage_families[] = {
	[OLDEST] = {
		.name = "cpulens_storage_oldest_timestamp_seconds",
		.type = METRIC_GAUGE,
		.help = "When the oldest window in the history began, on disk or in memory.",
	},
	[SIZE] = {
		.name = "cpulens_storage_size_bytes",
		.type = METRIC_GAUGE,
		.help = "Size of all files in --storage.path.",
	},
	[WRITTEN] = {
		.name = "cpulens_storage_written_windows_total",
		.type = METRIC_COUNTER,
		.help = "Windows written to disk.",
	},
	[DROPPED] = {
		.name = "cpulens_storage_dropped_windows_total",
		.type = METRIC_COUNTER,
		.help = "Windows that never reached the disk.",
	},
	[WRITE_SECONDS] = {
		.name = "cpulens_storage_write_seconds_total",
		.type = METRIC_COUNTER,
		.help = "Time spent writing windows and applying retention.",
	},
	[ERRORS] = {
		.name = "cpulens_storage_errors_total",
		.type = METRIC_COUNTER,
		.help = "Failed attempts to `read` or `write` the history on disk.",
		.labels = { "operation" },
	},
	[DAMAGED] = {
		.name = "cpulens_storage_damaged_files_total",
		.type = METRIC_COUNTER,
		.help = "Files found damaged and set aside.",
	},
	{},
};

static void storage_collect(void *history, struct metric_sink *sink)
{
	struct history_stats stats = history_get_stats(history);
	struct span extent = history_extent(history);

	/* Rounded up to a millisecond, so that the value can be given to at=. */
	if (!span_empty(extent)) {
		int64_t oldest_ms = (extent.from_ns + NS_PER_MS - 1) / NS_PER_MS;

		metric_add(sink, OLDEST, NULL, oldest_ms / 1e3);
	}
	if (!stats.has_disk)
		return;
	metric_add(sink, SIZE, NULL, stats.disk_bytes);
	metric_add(sink, WRITTEN, NULL, stats.windows_written);
	metric_add(sink, DROPPED, NULL, stats.windows_dropped);
	metric_add(sink, WRITE_SECONDS, NULL, (double)stats.write_ns / NS_PER_SECOND);
	metric_add(sink, ERRORS, METRIC_LABELS("read"), stats.read_errors);
	metric_add(sink, ERRORS, METRIC_LABELS("write"), stats.write_errors);
	metric_add(sink, DAMAGED, NULL, stats.damaged_files);
}

const struct self_metrics storage_metrics = {
	.families = storage_families,
	.collect = storage_collect,
};
