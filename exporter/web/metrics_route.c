#include "exporter/web/metrics_route.h"

#include <errno.h>
#include <microhttpd.h>

#include "exporter/base/clock.h"
#include "exporter/web/accept.h"

/* The rest of Prometheus's timeout is for writing the reply and sending it. */
#define COLLECTING_SHARE 0.8
#define MAX_TIMEOUT_SECONDS 3600

static int64_t scrape_timeout_ns(const struct http_request *request)
{
	const char *header = http_header(request, "X-Prometheus-Scrape-Timeout-Seconds");
	double seconds = header ? g_ascii_strtod(header, NULL) : 0;

	if (seconds > 0 && seconds < MAX_TIMEOUT_SECONDS)
		return seconds * COLLECTING_SHARE * NS_PER_SECOND;
	return INT64_MAX;
}

struct scraping {
	struct http_request *request;
	struct exemplars *exemplars;
};

static void reply(void *context, const GPtrArray *snapshots)
{
	const struct scraping *scraping = context;
	struct http_request *request = scraping->request;
	enum exposition_format format =
		accept_exposition(http_header(request, MHD_HTTP_HEADER_ACCEPT));
	g_autoptr(GHashTable) shown =
		format == EXPOSITION_TEXT ?
			NULL :
			exemplars_shown(scraping->exemplars, clock_monotonic_ns());
	struct exposition exposition = {
		.format = format,
		.out = g_string_new(NULL),
		.gzip = http_accepts_gzip(request) ? gzip_new() : NULL,
		.exemplars = shown,
		.is_for_prometheus = g_str_has_prefix(
			http_header(request, MHD_HTTP_HEADER_USER_AGENT) ?: "", "Prometheus/"),
		.url_prefix = exemplars_url_prefix(scraping->exemplars),
	};

	for (guint i = 0; i < snapshots->len; i++)
		exposition_add(&exposition, snapshots->pdata[i]);
	http_add_header(request, MHD_HTTP_HEADER_VARY, MHD_HTTP_HEADER_ACCEPT);
	http_reply_encoded(request, exposition_content_type(format),
			   exposition_finish(&exposition));
}

static void get_metrics(void *context, struct http_request *request)
{
	const struct metrics_context *metrics = context;
	g_autoptr(GArray) names = g_array_new(TRUE, FALSE, sizeof(char *));
	struct error err;

	for (const struct http_parameter *p = http_parameters(request); p->name; p++)
		if (g_str_equal(p->name, "collect[]"))
			g_array_append_val(names, p->value);

	struct scrape_request scrape = {
		.collectors = names->len ? (const char *const *)names->data : NULL,
		.timeout_ns = scrape_timeout_ns(request),
		.write = reply,
		.context = &(struct scraping){ request, metrics->exemplars },
	};
	int r = registry_scrape(metrics->registry, &scrape, &err);

	if (r < 0)
		http_fail(request,
			  r == -EBUSY ? MHD_HTTP_SERVICE_UNAVAILABLE : MHD_HTTP_BAD_REQUEST, "%s",
			  err.message);
}

const struct route metrics_route_table[] = {
	{ .path = "/metrics",
	  .help = "the metrics, for Prometheus",
	  .open = true,
	  .get = get_metrics },
	{ 0 },
};
