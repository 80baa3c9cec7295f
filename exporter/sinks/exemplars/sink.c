#include "exporter/sinks/exemplars/sink.h"

#include "exporter/base/clock.h"
#include "exporter/sinks/exemplars/exemplars.h"
#include "exporter/sinks/store/sink.h"

/* Where an exemplar's profile_url leads, below --web.external-url. The id follows it. */
#define PROFILE_URL_PATH "/ui?id="

static int open_exemplars(struct sink_set *set G_GNUC_UNUSED, const struct config *config,
			  void **ret_state, struct error *err G_GNUC_UNUSED)
{
	const char *url = config_text(config, "web.external-url");
	g_autofree char *url_prefix = *url ? g_strconcat(url, PROFILE_URL_PATH, NULL) : NULL;

	*ret_state = exemplars_new(config_number(config, "exemplars.max-per-minute"), url_prefix);
	return 0;
}

static void add_window(void *exemplars, struct window *window)
{
	exemplars_add_window(exemplars, window, clock_monotonic_ns());
}

static void close_exemplars(void *exemplars)
{
	exemplars_free(exemplars);
}

const struct sink exemplars_sink = {
	/* An exemplar may be shown only once its id resolves. */
	.follows = &store_sink,
	.open = open_exemplars,
	.add_window = add_window,
	.close = close_exemplars,
};
