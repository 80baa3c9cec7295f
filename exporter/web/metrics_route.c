#include "exporter/web/metrics_route.h"

#include <errno.h>
#include <microhttpd.h>

#include "exporter/base/clock.h"
#include "exporter/metrics/registry.h"
#include "exporter/web/accept.h"

/* The rest of Prometheus's timeout is for writing the reply and sending it. */
#define COLLECTING_SHARE 0.8
#define MAX_TIMEOUT_SECONDS 3600

static int64_t patience_ns(const struct http_request *request)
{
	const char *header = http_header(request, "X-Prometheus-Scrape-Timeout-Seconds");
	double seconds = header ? g_ascii_strtod(header, NULL) : 0;

	if (seconds > 0 && seconds < MAX_TIMEOUT_SECONDS)
		return seconds * COLLECTING_SHARE * NS_PER_SECOND;
	return INT64_MAX;
}

static void get_metrics(void *context, struct http_request *request)
{
	g_autoptr(GArray) names = g_array_new(TRUE, FALSE, sizeof(char *));
	struct error err;
	GBytes *body;

	for (const struct http_parameter *p = http_parameters(request); p->name; p++)
		if (g_str_equal(p->name, "collect[]"))
			g_array_append_val(names, p->value);

	struct scrape_request scrape = {
		.format = accept_exposition(http_header(request, MHD_HTTP_HEADER_ACCEPT)),
		.gzip = http_accepts_gzip(request),
		.collectors = names->len ? (const char *const *)names->data : NULL,
		.patience_ns = patience_ns(request),
	};
	int r = registry_scrape(context, &scrape, &body, &err);

	if (r < 0) {
		http_fail(request,
			  r == -EBUSY ? MHD_HTTP_SERVICE_UNAVAILABLE : MHD_HTTP_BAD_REQUEST, "%s",
			  err.message);
		return;
	}
	http_add_header(request, MHD_HTTP_HEADER_VARY, MHD_HTTP_HEADER_ACCEPT);
	http_reply_encoded(request, exposition_content_type(scrape.format), body);
}

const struct route metrics_route_table[] = {
	{ .path = "/metrics",
	  .help = "the metrics, for Prometheus",
	  .open = true,
	  .get = get_metrics },
	{ 0 },
};
