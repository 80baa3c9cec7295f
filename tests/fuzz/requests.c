/* What a client sends. */
#include <cJSON.h>
#include <errno.h>

#include "exporter/base/instant.h"
#include "exporter/formats/alert_list.h"
#include "exporter/query/request.h"
#include "exporter/sinks/store/alerts.h"
#include "exporter/web/accept.h"
#include "tests/fuzz/fuzz.h"

#define NOW_NS (1800000000 * NS_PER_SECOND)

static void check_request(enum request_kind kind, const char *query)
{
	AUTO(profile_request_free)
	struct profile_request *request = profile_request_new(kind, NOW_NS);
	g_auto(GStrv) parameters = g_strsplit(query, "&", -1);
	struct error err = {};

	for (char **parameter = parameters; *parameter; parameter++) {
		char *value = *parameter, *name = strsep(&value, "=");

		if (refused(profile_request_set(request, name, value ?: "", &err), &err))
			return;
	}
	if (refused(profile_request_finish(request, &err), &err))
		return;

	const char *cgroup = selection_wanted(&request->selection, LABEL_CGROUP);
	AUTO(frame_unref) struct frame *frame = frame_new_marker(query[0] ? query : "main");

	selection_test_frame(&request->selection, frame);
	refused(function_filter_check(request->selection.function, &err), &err);
	g_assert_null(request->group_by[PROFILE_MAX_GROUPS]);
	g_assert_true(request->span.from_ns >= 0 && !span_empty(request->span));
	g_assert_true(request->base.from_ns >= 0 && !span_empty(request->base));
	g_assert_cmpuint(request->live_ns, <=, REQUEST_MAX_SECONDS * NS_PER_SECOND);
	g_assert_true(!request->hz || request->live_ns);
	g_assert_true(request->selection.type.name || request->id);
	g_assert_true(!cgroup ||
		      (g_utf8_validate(cgroup, -1, NULL) && !g_str_has_suffix(cgroup, "/")));
}

FUZZ(parameters)
{
	check_request(REQUEST_PROFILE, input.text);
	check_request(REQUEST_STALLS, input.text);
	check_request(REQUEST_EXPLAIN, input.text);
}

/* A time reads back as it is shown, which is to the millisecond. */
FUZZ(instant)
{
	int64_t time_ns, again_ns;

	if (instant_parse(input.text, NOW_NS, &time_ns) < 0)
		return;

	g_autofree char *shown = clock_format(time_ns);

	g_assert_cmpint(time_ns, >=, 0);
	g_assert_cmpint(instant_parse(shown, NOW_NS, &again_ns), ==, 0);
	g_assert_cmpint(again_ns, ==, time_ns - time_ns % NS_PER_MS);
}

/* The text is read as an id, and is also the cgroup and the type for which one is made. */
FUZZ(profile_id)
{
	uint64_t hash = text_hash(input.text);
	int64_t start_ns = hash % (2 * NOW_NS);
	const struct window window = { .start_ns = start_ns, .end_ns = start_ns + NS_PER_SECOND };
	const struct profile_link link = { .type = input.text, .cgroup = input.text };
	struct profile_id id = profile_id_of_window(&window, &link);
	struct profile_id_meaning meaning;

	if (profile_id_parse(input.text, &meaning) == 0)
		g_assert_true(meaning.span.from_ns >= 0 && !span_empty(meaning.span));

	g_assert_cmpint(profile_id_parse(id.text, &meaning), ==, 0);
	g_assert_true(span_holds(window_span(&window), meaning.span.from_ns));
	g_assert_cmpuint(meaning.hashes.type_code, ==, profile_id_type_code(input.text));
	g_assert_cmpuint(meaning.hashes.cgroup_hash, ==, profile_id_cgroup_hash(input.text));

	/* No slip in one character gives another id. */
	id.text[hash % strlen(id.text)] ^= *input.text ?: 1;
	g_assert_cmpint(profile_id_parse(id.text, &meaning), ==, -EINVAL);
}

/* Only what was named is chosen, and neither case nor an unknown entry changes the choice. */
FUZZ(accept)
{
	g_autofree char *lower = g_ascii_strdown(input.text, -1);
	g_autofree char *longer = g_strconcat("image/png,", lower, NULL);
	enum exposition_format format = accept_exposition(input.text);
	bool gzip = accept_gzip(input.text);

	g_assert_true(format == EXPOSITION_TEXT ||
		      strstr(lower, format == EXPOSITION_PROTOBUF ? "protobuf" : "openmetrics"));
	g_assert_true(!gzip || strstr(lower, "gzip") || strchr(lower, '*'));
	g_assert_true(accept_exposition(longer) == format && accept_gzip(longer) == gzip);
}

static char *take_json(GBytes *bytes)
{
	char *text = g_strndup(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));
	cJSON *json = cJSON_Parse(text);

	g_assert_true(json && g_utf8_validate(text, -1, NULL));
	cJSON_Delete(json);
	g_bytes_unref(bytes);
	return text;
}

/* A webhook may be repeated, and is the same after a restart. */
static char *listing(struct alerts *alerts)
{
	g_autoptr(GArray) list = alerts_list(alerts, NOW_NS);

	return take_json(alert_list_json(list, "http://host"));
}

FUZZ(alerts)
{
	struct alerts *alerts = alerts_new(), *restarted = alerts_new();
	const char *body = (const char *)input.bytes;
	struct error err = {};

	refused(alerts_receive(alerts, body, input.size, NOW_NS, 0, &err), &err);

	g_autofree char *saved = take_json(alerts_save(alerts));
	g_autofree char *listed = listing(alerts);

	g_assert_cmpint(alerts_load(restarted, saved, NOW_NS), ==, 0);
	alerts_receive(restarted, body, input.size, NOW_NS, 0, &err);

	g_autofree char *listed_again = listing(restarted);

	g_assert_cmpstr(listed_again, ==, listed);
	alerts_load(restarted, input.text, NOW_NS);
	g_free(listing(restarted));
	alerts_free(alerts);
	alerts_free(restarted);
}
