#include "exporter/sinks/otlp/sink.h"

#include <errno.h>

#include "exporter/sinks/otlp/pusher.h"
#include "exporter/sinks/store/sink.h"

enum {
	WINDOWS,
	PENDING,
	RETRIES,
	REJECTED,
};

static const struct metric_family otlp_families[] = {
	[WINDOWS] = {
		.name = "cpulens_export_windows_total",
		.type = METRIC_COUNTER,
		.help = "Windows that were `sent` by OTLP, `refused` by the receiver in whole or in part, or `expired` from the history before they could be sent.",
		.labels = { "outcome" },
	},
	[PENDING] = {
		.name = "cpulens_export_pending_windows",
		.type = METRIC_GAUGE,
		.help = "Windows that have ended and are still to be sent.",
	},
	[RETRIES] = {
		.name = "cpulens_export_retries_total",
		.type = METRIC_COUNTER,
		.help = "Requests that failed and were to be tried again.",
	},
	[REJECTED] = {
		.name = "cpulens_export_rejected_profiles_total",
		.type = METRIC_COUNTER,
		.help = "Profiles that the receiver said it had rejected, in requests that it took.",
	},
	{},
};

static void otlp_collect(void *pusher, struct metric_sink *sink)
{
	static const char *const outcomes[PUSH_OUTCOMES] = { "sent", "refused", "expired" };

	if (!pusher)
		return;

	struct push_stats stats = pusher_stats(pusher);

	for (int i = 0; i < PUSH_OUTCOMES; i++)
		metric_add(sink, WINDOWS, METRIC_LABELS(outcomes[i]), stats.windows[i]);
	metric_add(sink, PENDING, NULL, stats.n_pending);
	metric_add(sink, RETRIES, NULL, stats.n_retries);
	metric_add(sink, REJECTED, NULL, stats.rejected_profiles);
}

static const struct self_metrics otlp_metrics = { otlp_families, otlp_collect };

static bool is_on(const struct config *config)
{
	return config_text(config, "export.otlp.endpoint")[0];
}

static int check_flags(const struct config *config, struct error *err)
{
	AUTO(otlp_client_free) struct otlp_client *client = NULL;

	if (config_text(config, "export.otlp.tls.key-file")[0] &&
	    !config_text(config, "export.otlp.tls.cert-file")[0])
		return error_set(err, -EINVAL,
				 "--export.otlp.tls.key-file needs --export.otlp.tls.cert-file");
	return is_on(config) ? otlp_client_new(config, &client, err) : 0;
}

static int open_pusher(struct sink_set *set, const struct config *config, void **ret_state,
		       struct error *err)
{
	struct otlp_client *client = NULL;
	int r = is_on(config) ? otlp_client_new(config, &client, err) : 0;

	if (client)
		*ret_state = pusher_new(client, sink_set_state(set, &store_sink),
					config_text(config, "storage.path"));
	return r;
}

static void add_window(void *pusher, struct window *window)
{
	if (pusher)
		pusher_note_window(pusher, window_span(window));
}

static void close_pusher(void *pusher)
{
	pusher_free(pusher);
}

const struct sink otlp_sink = {
	.follows = &store_sink,
	.check = check_flags,
	.open = open_pusher,
	.add_window = add_window,
	.close = close_pusher,
	.metrics = &otlp_metrics,
};
