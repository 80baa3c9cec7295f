#include "exporter/daemon/builtin.h"

#include "exporter/recorder/metrics.h"
#include "exporter/sinks/table.h"
#include "exporter/sources/source.h"

extern const struct collector cpu_collector, cgroup_collector;

const struct collector **builtin_collectors(void)
{
	static const struct collector *const plain[] = { &cpu_collector, &cgroup_collector };
	GArray *all = g_array_new(true, false, sizeof(void *));

	g_array_append_vals(all, plain, G_N_ELEMENTS(plain));
	for (const struct source *const *source = source_table; *source; source++)
		if ((*source)->collector)
			g_array_append_vals(all, &(*source)->collector, 1);
	return (const struct collector **)g_array_free(all, false);
}

const struct self_metrics **builtin_self_metrics(void)
{
	static const struct self_metrics *const fixed[] = { &outcome_metrics, &process_metrics,
							    &recorder_metrics };
	GArray *all = g_array_new(true, false, sizeof(void *));

	g_array_append_vals(all, fixed, G_N_ELEMENTS(fixed));
	for (const struct sink *const *sink = sink_table; *sink; sink++)
		if ((*sink)->metrics)
			g_array_append_vals(all, &(*sink)->metrics, 1);
	return (const struct self_metrics **)g_array_free(all, false);
}
