#include "exporter/web/profile_routes.h"

#include <errno.h>
#include <inttypes.h>
#include <malloc.h>
#include <stdatomic.h>

#include "exporter/profile/json.h"
#include "exporter/profile/pull.h"
#include "exporter/profile/query.h"
#include "exporter/store/history.h"

/* Live requests only wait, while the others take CPU and memory. */
#define MAX_LIVE_REQUESTS 16
#define MAX_PAST_REQUESTS 8

/* Inside the 65 s that pprof waits. */
#define TIME_LIMIT_SECONDS 45

#define GO_DEFAULT_SECONDS "30"

struct profile_routes {
	struct profile_routes_options options;
	atomic_uint n_live, n_past;
};

struct profile_routes *profile_routes_new(const struct profile_routes_options *options)
{
	struct profile_routes *routes = g_new0(struct profile_routes, 1);

	routes->options = *options;
	return routes;
}

void profile_routes_free(struct profile_routes *routes)
{
	g_free(routes);
}

/* One request on its way to an answer. */
struct exchange {
	struct profile_routes *routes;
	struct http_request *http;
	struct profile_request *request;
	int64_t deadline_ns;
	struct error err;
};

static bool is_late(const struct exchange *exchange)
{
	return clock_monotonic_ns() > exchange->deadline_ns;
}

static bool abandoned(void *context)
{
	const struct exchange *exchange = context;

	return http_abandoned(exchange->http) || is_late(exchange);
}

static struct query_sources sources_of(struct exchange *exchange)
{
	const struct profile_routes_options *options = &exchange->routes->options;

	return (struct query_sources){ options->history, options->recorder, abandoned, exchange };
}

static unsigned int status_of(int code)
{
	switch (code) {
	case -EINVAL:
		return 400;
	case -ENOENT:
		return 404;
	case -EBUSY:
		return 429;
	case -EOPNOTSUPP:
		return 501;
	default:
		return 503;
	}
}

static int run_limited(struct exchange *exchange, int (*reply)(struct exchange *exchange))
{
	int64_t live_ns = exchange->request->live_ns;
	atomic_uint *running = live_ns ? &exchange->routes->n_live : &exchange->routes->n_past;
	unsigned int limit = live_ns ? MAX_LIVE_REQUESTS : MAX_PAST_REQUESTS;
	int r;

	exchange->deadline_ns = clock_monotonic_ns() + live_ns + TIME_LIMIT_SECONDS * NS_PER_SECOND;
	if (atomic_fetch_add(running, 1) < limit) {
		r = reply(exchange);
		/* A merge can take many times the daemon's usual memory. */
		malloc_trim(0);
	} else {
		http_add_header(exchange->http, "Retry-After", "1");
		r = error_set(&exchange->err, -EBUSY,
			      "%u requests %s seconds= are running, which is the limit: try again",
			      limit, live_ns ? "with" : "without");
	}
	atomic_fetch_sub(running, 1);
	if (r == -ECANCELED && is_late(exchange))
		return error_set(&exchange->err, r, "no answer within %d s: shorten the range",
				 TIME_LIMIT_SECONDS);
	return r;
}

static void serve(void *routes, struct http_request *http, enum request_kind kind, bool like_go,
		  int (*reply)(struct exchange *exchange))
{
	AUTO(profile_request_free)
	struct profile_request *request = profile_request_new(kind, clock_wall_ns());
	struct exchange exchange = { .routes = routes, .http = http, .request = request };
	int r = 0;

	for (const struct http_parameter *p = http_parameters(http); r == 0 && p->name; p++)
		r = profile_request_set(request, p->name, p->value, &exchange.err);
	if (r == 0 && like_go && !profile_request_has_time(request))
		r = profile_request_set(request, "seconds", GO_DEFAULT_SECONDS, &exchange.err);
	if (like_go && request->format == &pprof_format)
		request->format = &pull_format;
	if (r == 0)
		r = profile_request_finish(request, &exchange.err);
	if (r == 0)
		r = run_limited(&exchange, reply);
	if (r < 0)
		http_fail(http, status_of(r), "%s", exchange.err.message);
}

/* Takes over `value`, and leaves out an empty one. */
static void add_header(struct http_request *http, const char *prefix, const char *name, char *value)
{
	g_autofree char *header = g_strconcat(prefix, name, NULL);

	if (value[0])
		http_add_header(http, header, value);
	g_free(value);
}

static void add_coverage(struct http_request *http, const char *prefix,
			 const struct profile *profile)
{
	add_header(http, prefix, "From", clock_format(profile_span(profile).from_ns));
	add_header(http, prefix, "To", clock_format(profile_span(profile).to_ns));
	add_header(http, prefix, "Gaps", profile_gaps_text(profile));
	add_header(http, prefix, "Samples", g_strdup_printf("%" PRIu64, profile->count));
	add_header(http, prefix, "Lost-Samples", g_strdup_printf("%" PRIu64, profile->lost));
}

static int reply_profile(struct exchange *exchange)
{
	const struct profile_format *format = exchange->request->format;
	struct query_sources sources = sources_of(exchange);
	AUTO(profile_answer_free) struct profile_answer *answer = NULL;
	GBytes *body;
	int r = query_profile(&sources, exchange->request, &answer, &exchange->err);

	if (r == 0)
		r = profile_format_write(format, answer, &body, &exchange->err);
	if (r != 0)
		return r;
	add_coverage(exchange->http, "X-Profile-", answer->profile);
	if (answer->base)
		add_coverage(exchange->http, "X-Profile-Base-", answer->base);
	if (format == &pprof_format || format == &pull_format)
		http_add_header(exchange->http, "Content-Disposition",
				"attachment; filename=\"profile.pb.gz\"");
	http_add_header(exchange->http, "Content-Security-Policy", "default-src 'none'");
	http_reply(exchange->http, format->content_type, body);
	return 0;
}

static int reply_stalls(struct exchange *exchange)
{
	struct query_sources sources = sources_of(exchange);
	AUTO(stall_list_free) struct stall_list *list = NULL;
	int r = query_stalls(&sources, exchange->request, &list, &exchange->err);

	if (r == 0)
		http_reply(exchange->http, "application/json",
			   stalls_json(list, exchange->routes->options.external_url));
	return r;
}

static void get_profile(void *routes, struct http_request *http)
{
	serve(routes, http, REQUEST_PROFILE, false, reply_profile);
}

static void get_go_profile(void *routes, struct http_request *http)
{
	serve(routes, http, REQUEST_PROFILE, true, reply_profile);
}

static void get_stalls(void *routes, struct http_request *http)
{
	serve(routes, http, REQUEST_STALLS, false, reply_stalls);
}

static void get_alerts(void *context, struct http_request *http)
{
	const struct profile_routes *routes = context;

	http_reply(http, "application/json",
		   history_alerts_json(routes->options.history, routes->options.external_url));
}

static void post_alerts(void *context, struct http_request *http)
{
	const struct profile_routes *routes = context;
	size_t size_bytes;
	const char *body = http_body(http, &size_bytes);
	struct error err;
	int r = history_receive_alerts(routes->options.history, body, size_bytes, &err);

	if (r < 0)
		http_fail(http, status_of(r), "%s", err.message);
	else
		http_reply(http, "text/plain; charset=utf-8", g_bytes_new_static("OK\n", 3));
}

const struct route profile_route_table[] = {
	{ .path = "/profile",
	  .help = "The last minute's profile, for pprof; add ?format=top to read it here",
	  .get = get_profile },
	{ .path = "/debug/pprof/profile", .get = get_go_profile },
	{ .path = "/api/v1/stalls", .help = "The longest waits, as JSON", .get = get_stalls },
	{ .path = "/api/v1/alerts",
	  .help = "The alerts that Alertmanager has sent here, with links to their profiles",
	  .get = get_alerts,
	  .post = post_alerts },
	{},
};
