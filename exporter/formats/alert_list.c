#include "exporter/formats/alert_list.h"

#include <errno.h>
#include <string.h>

#include "exporter/formats/link.h"
#include "exporter/query/request.h"
#include "exporter/sinks/store/alert.h"
#include "exporter/sources/types.h"

struct queries {
	GString *profile, *explain;
};

static void add_time_parameter(GString *query, const char *name, int64_t time_ns)
{
	g_autofree char *text = clock_format(time_ns);

	link_add_parameter(query, name, text);
}

/* Other exporters have labels of these names too, and those must not empty the profile. */
static int add_filter(struct queries *queries, const char *name, const char *value,
		      struct error *err)
{
	AUTO(profile_request_free)
	struct profile_request *request = profile_request_new(REQUEST_PROFILE, 0);
	const struct selection *selection = &request->selection;

	if (profile_request_set(request, name, value, err) < 0)
		return -EINVAL;
	if (g_str_equal(name, "unit") && !strchr(selection_wanted(selection, name), '.'))
		return error_set(err, -EINVAL,
				 "it may be a unit of measure: add a suffix, such as .service");
	/* The cause of one kind of wait is often of another kind, so explain gets no reason. */
	if (g_str_equal(name, LABEL_REASON))
		link_add_parameter(queries->profile, "type",
				   profile_type_of_reason(selection_wanted(selection, name))->name);
	else
		link_add_parameter(queries->explain, name, value);
	link_add_parameter(queries->profile, name, value);
	return 0;
}

static void add_links(cJSON *json, const struct alert *alert, const char *external_url)
{
	g_autoptr(GString) query = g_string_new(NULL);
	cJSON *ignored = NULL;
	struct error err;

	add_time_parameter(query, "from", alert->from_ns);
	add_time_parameter(query, "to", alert_pin(alert).to_ns);

	g_autoptr(GString) explain = g_string_new(query->str);
	struct queries queries = { query, explain };

	for (const char *const *name = alert_filter_labels; *name; name++) {
		const char *value = alert_label(alert, *name);

		if (!value[0] || add_filter(&queries, *name, value, &err) == 0)
			continue;

		g_autofree char *cause = g_utf8_make_valid(err.message, -1);

		ignored = ignored ?: cJSON_AddObjectToObject(json, "ignoredLabels");
		cJSON_AddStringToObject(ignored, *name, cause);
	}
	json_add_link(json, "profile", external_url, query->str);
	add_time_parameter(query, "base_from", alert_baseline(alert).from_ns);
	add_time_parameter(query, "base_to", alert_baseline(alert).to_ns);
	json_add_link(json, "diff", external_url, query->str);

	g_autofree char *route = g_build_path("/", external_url, "/api/v1/explain?", NULL);

	cJSON_AddStringToObject(json, "explain", g_string_prepend(explain, route)->str);
}

GBytes *alert_list_json(const GArray *alerts, const char *external_url)
{
	AUTO(cJSON_Delete) cJSON *json = cJSON_CreateObject();
	cJSON *items = cJSON_AddArrayToObject(json, "alerts");

	for (guint i = 0; i < alerts->len; i++) {
		const struct alert *alert = &g_array_index(alerts, struct alert, i);
		cJSON *item = alert_json(alert);

		add_links(item, alert, external_url);
		cJSON_AddItemToArray(items, item);
	}
	return json_bytes(json);
}
