/* Each collector's result in this scrape. The state is the scrape's array of outcomes. */
#include "exporter/base/clock.h"
#include "exporter/metrics/runner.h"
#include "exporter/metrics/self.h"

enum {
	SUCCESS,
	SUPPORTED,
	DURATION
};

static const struct metric_family outcome_families[] = {
	[SUCCESS] = {
		.name = "cpulens_collector_success",
		.type = METRIC_GAUGE,
		.help = "0 if the collector failed, ran out of time or had a series dropped. Being unsupported is no failure.",
		.labels = { "collector" },
	},
	[SUPPORTED] = {
		.name = "cpulens_collector_supported",
		.type = METRIC_GAUGE,
		.help = "0 if this host, or the daemon's privileges, cannot give the collector's metrics.",
		.labels = { "collector" },
	},
	[DURATION] = {
		.name = "cpulens_collector_duration_seconds",
		.type = METRIC_GAUGE,
		.help = "How long the collector took, or has been stuck.",
		.labels = { "collector" },
	},
	{ 0 },
};

static void outcome_collect(void *state, struct metric_sink *sink)
{
	const GArray *outcomes = state;

	for (guint i = 0; i < outcomes->len; i++) {
		const struct outcome *outcome = &g_array_index(outcomes, struct outcome, i);
		const char *const *labels = METRIC_LABELS(outcome->collector);

		metric_add(sink, SUCCESS, labels, outcome->success);
		metric_add(sink, SUPPORTED, labels, outcome->supported);
		metric_add(sink, DURATION, labels, (double)outcome->duration_ns / NS_PER_SECOND);
	}
}

const struct self_metrics outcome_metrics = {
	.families = outcome_families,
	.collect = outcome_collect,
};
