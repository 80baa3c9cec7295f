#include "exporter/web/profile_routes.h"

#include <inttypes.h>

#include "exporter/formats/alert_list.h"
#include "exporter/formats/findings.h"
#include "exporter/formats/pull.h"
#include "exporter/formats/stall_list.h"
#include "exporter/sinks/store/history.h"

#define GO_DEFAULT_SECONDS "30"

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

/* Names the file by the host, the type, and the time that the profile covers. */
static void add_file_name(struct http_request *http, const struct profile_format *format,
			  const struct profile *profile)
{
	struct span span = profile_span(profile);
	g_autoptr(GDateTime) start = g_date_time_new_from_unix_utc(span.from_ns / NS_PER_SECOND);
	g_autofree char *time = g_date_time_format(start, "%Y%m%dT%H%M%SZ");
	g_autofree char *name = g_strdup_printf(
		"%s-%s-%s-%" PRId64 "s.%s", g_get_host_name(), profile->type.name, time,
		(span.to_ns - span.from_ns + NS_PER_SECOND / 2) / NS_PER_SECOND, format->extension);

	g_strcanon(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-.", '_');
	add_header(http, "", "Content-Disposition",
		   g_strdup_printf("%s; filename=\"%s\"",
				   format == &svg_format ? "inline" : "attachment", name));
}

static int reply_profile(struct exchange *exchange)
{
	const struct profile_format *format = exchange->format;
	AUTO(profile_answer_free) struct profile_answer *answer = NULL;
	GBytes *body;
	int r = query_profile(&exchange->sources, exchange->request, &answer, &exchange->err);

	if (r == 0)
		r = profile_format_write(format, answer, &body, &exchange->err);
	if (r != 0)
		return r;
	add_coverage(exchange->http, "X-Profile-", answer->profile);
	if (answer->remark)
		add_header(exchange->http, "X-Profile-", "Remark",
			   g_strescape(answer->remark, "\""));
	if (answer->base)
		add_coverage(exchange->http, "X-Profile-Base-", answer->base);
	if (format->extension)
		add_file_name(exchange->http, format, answer->profile);
	http_add_header(exchange->http, "Content-Security-Policy", "default-src 'none'");
	http_reply(exchange->http, format->content_type, body);
	return 0;
}

static int reply_stalls(struct exchange *exchange)
{
	AUTO(event_list_free) struct event_list *list = NULL;
	int r = query_stalls(&exchange->sources, exchange->request, &list, &exchange->err);

	if (r == 0)
		http_reply(exchange->http, "application/json",
			   stall_list_json(list, exchange->limiter->external_url));
	return r;
}

static int reply_explanation(struct exchange *exchange)
{
	AUTO(explanation_free) struct explanation *explanation = NULL;
	const char *url = exchange->limiter->external_url;
	bool is_text;
	int r = findings_choose_format(exchange->request, false, &is_text, &exchange->err) ?:
			explain(&exchange->sources, exchange->request, &explanation,
				&exchange->err);

	if (r == 0 && is_text)
		http_reply(exchange->http, "text/plain; charset=utf-8",
			   findings_text(explanation, url));
	else if (r == 0)
		http_reply(exchange->http, "application/json", findings_json(explanation, url));
	return r;
}

static int choose_format(struct exchange *exchange)
{
	return profile_format_choose(exchange->request, &exchange->format, &exchange->err);
}

static int act_like_go(struct exchange *exchange)
{
	struct profile_request *request = exchange->request;
	int r = choose_format(exchange);

	if (exchange->format == &pprof_format)
		exchange->format = &pull_format;
	if (r < 0 || profile_request_has_time(request))
		return r;
	return profile_request_set(request, "seconds", GO_DEFAULT_SECONDS, &exchange->err);
}

static void get_profile(void *limiter, struct http_request *http)
{
	exchange_serve(limiter, http,
		       (struct exchange_steps){ REQUEST_PROFILE, choose_format, reply_profile });
}

static void get_go_profile(void *limiter, struct http_request *http)
{
	exchange_serve(limiter, http,
		       (struct exchange_steps){ REQUEST_PROFILE, act_like_go, reply_profile });
}

static void get_stalls(void *limiter, struct http_request *http)
{
	exchange_serve(limiter, http,
		       (struct exchange_steps){ REQUEST_STALLS, NULL, reply_stalls });
}

static void get_explanation(void *limiter, struct http_request *http)
{
	exchange_serve(limiter, http,
		       (struct exchange_steps){ REQUEST_EXPLAIN, NULL, reply_explanation });
}

static void get_alerts(void *context, struct http_request *http)
{
	const struct query_limiter *limiter = context;
	g_autoptr(GArray) alerts = history_alerts(limiter->history);

	http_reply(http, "application/json", alert_list_json(alerts, limiter->external_url));
}

static void post_alerts(void *context, struct http_request *http)
{
	const struct query_limiter *limiter = context;
	size_t size_bytes;
	const char *body = http_body(http, &size_bytes);
	struct error err;
	int r = history_receive_alerts(limiter->history, body, size_bytes, &err);

	if (r < 0)
		exchange_fail(http, r, &err);
	else
		http_reply(http, "text/plain; charset=utf-8", g_bytes_new_static("OK\n", 3));
}

const struct route profile_route_table[] = {
	{ .path = "/profile",
	  .help = "The last minute's profile, for pprof; add ?format=top to read it here",
	  .get = get_profile },
	{ .path = "/api/v1/explain",
	  .help = "What last changed, what it cost, and which code did it; add ?format=text to read it here",
	  .get = get_explanation },
	{ .path = "/debug/pprof/profile", .get = get_go_profile },
	{ .path = "/api/v1/stalls", .help = "The longest waits, as JSON", .get = get_stalls },
	{ .path = "/api/v1/alerts",
	  .help = "The alerts that Alertmanager has sent here, with links to their profiles",
	  .get = get_alerts,
	  .post = post_alerts },
	{},
};
