#include <errno.h>

#include "exporter/base/json.h"
#include "exporter/web/ui/api.h"
#include "exporter/web/ui/routes.h"

typedef int (*api_function)(const struct query_sources *sources, struct profile_request *request,
			    cJSON *json, struct error *err);

static int refuse_format(struct exchange *exchange)
{
	if (exchange->request->format)
		return error_set(&exchange->err, -EINVAL, "format= applies to /profile alone");
	return 0;
}

static int reply_with(struct exchange *exchange, api_function function)
{
	AUTO(cJSON_Delete) cJSON *json = cJSON_CreateObject();
	int r = function(&exchange->sources, exchange->request, json, &exchange->err);

	if (r == 0)
		http_reply(exchange->http, "application/json", json_bytes(json));
	return r;
}

static int reply_graph(struct exchange *exchange)
{
	exchange->sources.keeps_recording = true;
	return reply_with(exchange, api_graph);
}

static void get_graph(void *limiter, struct http_request *http)
{
	exchange_serve(limiter, http,
		       (struct exchange_steps){ REQUEST_PROFILE, refuse_format, reply_graph });
}

static int reply_labels(struct exchange *exchange)
{
	return reply_with(exchange, api_labels);
}

static void get_labels(void *limiter, struct http_request *http)
{
	exchange_serve(limiter, http,
		       (struct exchange_steps){ REQUEST_PROFILE, refuse_format, reply_labels });
}

static int reply_timeline(struct exchange *exchange)
{
	return reply_with(exchange, api_timeline);
}

static void get_timeline(void *limiter, struct http_request *http)
{
	exchange_serve(limiter, http,
		       (struct exchange_steps){ REQUEST_PROFILE, refuse_format, reply_timeline });
}

static int reply_cores(struct exchange *exchange)
{
	return reply_with(exchange, api_cores);
}

static void get_cores(void *limiter, struct http_request *http)
{
	exchange_serve(limiter, http,
		       (struct exchange_steps){ REQUEST_PROFILE, refuse_format, reply_cores });
}

static int reply_builds(struct exchange *exchange)
{
	return reply_with(exchange, api_builds);
}

static void get_builds(void *limiter, struct http_request *http)
{
	exchange_serve(limiter, http,
		       (struct exchange_steps){ REQUEST_PROFILE, refuse_format, reply_builds });
}

static int reply_lines(struct exchange *exchange)
{
	return reply_with(exchange, api_lines);
}

static void get_lines(void *limiter, struct http_request *http)
{
	exchange_serve(limiter, http,
		       (struct exchange_steps){ REQUEST_LINES, refuse_format, reply_lines });
}

static void get_status(void *context, struct http_request *http)
{
	const struct query_limiter *limiter = context;
	AUTO(cJSON_Delete) cJSON *json = cJSON_CreateObject();

	api_status(limiter->history, limiter->recorder, clock_wall_ns(), json);
	http_reply(http, "application/json", json_bytes(json));
}

const struct route ui_api_route_table[] = {
	{ .path = "/api/v1/graph", .get = get_graph },
	{ .path = "/api/v1/labels", .get = get_labels },
	{ .path = "/api/v1/timeline", .get = get_timeline },
	{ .path = "/api/v1/cores", .get = get_cores },
	{ .path = "/api/v1/builds", .get = get_builds },
	{ .path = "/api/v1/lines", .get = get_lines },
	{ .path = "/api/v1/status", .get = get_status },
	{},
};
