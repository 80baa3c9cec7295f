/* What the page must know before it asks for a profile. It reads no window, so it never waits. */
#include "exporter/base/json.h"
#include "exporter/recorder/recorder.h"
#include "exporter/sinks/store/history.h"
#include "exporter/sources/types.h"
#include "exporter/web/ui/api.h"

#define MAX_SPANS 1000

GArray *api_recorded_types(struct recorder *recorder)
{
	g_autofree const char **recorded = recorder_types(recorder);
	g_autofree const struct profile_type **listed = profile_types_list();
	GArray *types = g_array_new(false, false, sizeof(struct profile_type));
	struct profile_type found;

	for (const struct profile_type **type = listed; *type; type++)
		if (recorder_has_type(recorder, *type))
			g_array_append_vals(types, *type, 1);
	for (const char **name = recorded; *name; name++) {
		profile_type_find(*name, &found);
		if (found.is_hardware)
			g_array_append_val(types, found);
	}
	return types;
}

static void add_types(cJSON *array, struct recorder *recorder)
{
	g_autoptr(GArray) types = api_recorded_types(recorder);

	for (guint i = 0; i < types->len; i++) {
		const struct profile_type *type = &g_array_index(types, struct profile_type, i);
		cJSON *json = cJSON_CreateObject();

		cJSON_AddStringToObject(json, "name", type->name);
		cJSON_AddBoolToObject(json, "on_request", type->is_on_request);
		cJSON_AddItemToArray(array, json);
	}
}

static void add_spans(cJSON *array, struct history *history)
{
	g_autoptr(GArray) spans = history_spans(history);

	for (guint i = spans->len - MIN(spans->len, MAX_SPANS); i < spans->len; i++) {
		struct span span = g_array_index(spans, struct span, i);
		cJSON *json = cJSON_CreateObject();

		json_add_range(json, span.from_ns, span.to_ns);
		cJSON_AddItemToArray(array, json);
	}
}

void api_status(struct history *history, struct recorder *recorder, int64_t now_ns, cJSON *json)
{
	g_autofree char *host = g_utf8_make_valid(g_get_host_name(), -1);

	cJSON_AddStringToObject(json, "host", host);
	json_add_time(json, "now", now_ns);
	cJSON_AddBoolToObject(json, "running", recorder_is_running(recorder));
	add_spans(cJSON_AddArrayToObject(json, "kept"), history);
	add_types(cJSON_AddArrayToObject(json, "types"), recorder);
}
