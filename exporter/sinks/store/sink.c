#include "exporter/sinks/store/sink.h"

#include "exporter/sinks/store/history.h"
#include "exporter/sinks/store/metrics.h"

static void on_kept(void *set, struct window *window)
{
	sink_set_pass_on(set, &store_sink, window);
}

static int open_history(struct sink_set *set, const struct config *config, void **ret_state,
			struct error *err)
{
	struct history_options options = {
		.path = config_text(config, "storage.path"),
		.retention_ns = config_number(config, "storage.retention.time"),
		.retention_bytes = config_number(config, "storage.retention.size"),
		.on_kept = on_kept,
		.context = set,
	};
	struct history *history = NULL;
	int r = history_new(&options, &history, err);

	*ret_state = history;
	return r;
}

static void add_window(void *history, struct window *window)
{
	history_add(history, window);
}

static void close_history(void *history)
{
	history_free(history);
}

const struct sink store_sink = {
	.open = open_history,
	.add_window = add_window,
	.close = close_history,
	.metrics = &storage_metrics,
};
