#include <errno.h>
#include <malloc.h>

#include "exporter/profile/json.h"
#include "exporter/ui/api.h"
#include "exporter/ui/routes.h"

/* Counted apart from /profile's, so that open pages cannot crowd out a scraper. */
#define MAX_REQUESTS 8
#define TIME_LIMIT_SECONDS 45

typedef int (*api_function)(const struct query_sources *sources, struct profile_request *request,
			    cJSON *json, struct error *err);

struct patience {
	struct http_request *http;
	int64_t deadline_ns;
};

static bool abandoned(void *context)
{
	const struct patience *patience = context;

	return http_abandoned(patience->http) || clock_monotonic_ns() > patience->deadline_ns;
}

static void answer(struct ui_api *api, struct http_request *http, api_function function)
{
	AUTO(profile_request_free)
	struct profile_request *request = profile_request_new(REQUEST_PROFILE, clock_wall_ns());
	AUTO(cJSON_Delete) cJSON *json = cJSON_CreateObject();
	struct patience patience = { http,
				     clock_monotonic_ns() + TIME_LIMIT_SECONDS * NS_PER_SECOND };
	struct query_sources sources = { api->history, api->recorder, abandoned, &patience };
	struct error err;
	int r = 0;

	for (const struct http_parameter *p = http_parameters(http); r == 0 && p->name; p++)
		r = g_str_equal(p->name, "format") ?
			    error_set(&err, -EINVAL, "format= applies to /profile alone") :
			    profile_request_set(request, p->name, p->value, &err);
	patience.deadline_ns += request->live_ns;
	if (r == 0)
		r = profile_request_finish(request, &err);
	if (r == 0)
		r = function(&sources, request, json, &err);

	if (r == 0)
		http_reply(http, "application/json", json_bytes(json));
	else if (r == -ECANCELED)
		http_fail(http, 503, "no answer within %d s: shorten the range",
			  TIME_LIMIT_SECONDS);
	else if (r == -EOPNOTSUPP)
		http_fail(http, 501, "%s", err.message);
	else
		http_fail(http, r == -ENOENT ? 404 : r == -EINVAL ? 400 : 503, "%s", err.message);
}

static void serve(struct ui_api *api, struct http_request *http, api_function function)
{
	if (atomic_fetch_add(&api->n_running, 1) < MAX_REQUESTS) {
		answer(api, http, function);
		/* A merge can take many times the daemon's usual memory. */
		malloc_trim(0);
	} else {
		http_add_header(http, "Retry-After", "1");
		http_fail(http, 429,
			  "%d requests of the page are running, which is the limit: try again",
			  MAX_REQUESTS);
	}
	atomic_fetch_sub(&api->n_running, 1);
}

static void get_graph(void *api, struct http_request *http)
{
	serve(api, http, api_graph);
}

static void get_labels(void *api, struct http_request *http)
{
	serve(api, http, api_labels);
}

static void get_timeline(void *api, struct http_request *http)
{
	serve(api, http, api_timeline);
}

const struct route ui_api_route_table[] = {
	{ .path = "/api/v1/graph", .get = get_graph },
	{ .path = "/api/v1/labels", .get = get_labels },
	{ .path = "/api/v1/timeline", .get = get_timeline },
	{},
};
