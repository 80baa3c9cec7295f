/* Time on the CPU, and time waited by reason, over a range, read in one pass and with no stacks. */
#include <errno.h>

#include "exporter/base/json.h"
#include "exporter/query/timeline.h"
#include "exporter/recorder/recorder.h"
#include "exporter/sinks/store/history.h"
#include "exporter/sources/types.h"
#include "exporter/web/ui/api.h"

static cJSON *point_json(const struct timeline_point *point, const struct profile *profile)
{
	cJSON *json = cJSON_CreateObject();

	json_add_time(json, "from", point->span.from_ns);
	json_add_time(json, "to", point->span.to_ns);

	cJSON *threads = cJSON_AddObjectToObject(json, "threads");

	for (guint labels = 1; labels < point->values->len; labels++) {
		double value = g_array_index(point->values, uint64_t, labels);

		if (value > 0)
			cJSON_AddNumberToObject(threads, profile_group(profile, labels, 0),
						value / point->covered_ns);
	}
	return json;
}

struct plot {
	const struct profile_request *request;
	cJSON *points;
};

static int add_points(const struct query *query, void *context)
{
	const struct plot *plot = context;
	const struct profile_request *request = plot->request;
	static const char *const by_reason[] = { LABEL_REASON, NULL };
	AUTO_STEP_TOTALS struct step_totals totals = {};
	int r = timeline_read(query, &request->selection, by_reason, request->span,
			      timeline_step_ns(request->span), &totals);

	for (guint i = 0; r == 0 && i < totals.points->len; i++)
		cJSON_AddItemToArray(
			plot->points,
			point_json(&g_array_index(totals.points, struct timeline_point, i),
				   totals.profile));
	return r;
}

/* Those of the table come first, with their views, and then the PMU's events. */
static void add_types(cJSON *array, struct recorder *recorder)
{
	g_autofree const char **recorded = recorder_types(recorder);
	g_autofree const struct profile_type **types = profile_types_list();
	struct profile_type found;

	for (const struct profile_type **type = types; *type; type++)
		if (recorder_has_type(recorder, *type))
			cJSON_AddItemToArray(array, cJSON_CreateString((*type)->name));
	for (const char **name = recorded; *name; name++) {
		profile_type_find(*name, &found);
		if (found.is_hardware)
			cJSON_AddItemToArray(array, cJSON_CreateString(*name));
	}
}

int api_timeline(const struct query_sources *sources, struct profile_request *request, cJSON *json,
		 struct error *err)
{
	if (request->live_ns || request->id || request->has_base)
		return error_set(err, -EINVAL,
				 "a timeline takes its range from from= and to= alone");

	struct span present = { request->now_ns - 1, request->now_ns };
	struct span kept = span_join(history_extent(sources->history), present);

	json_add_time(json, "oldest", kept.from_ns);
	json_add_time(json, "now", request->now_ns);
	json_add_time(json, "from", request->span.from_ns);
	json_add_time(json, "to", request->span.to_ns);
	add_types(cJSON_AddArrayToObject(json, "types"), sources->recorder);

	request->span = span_intersect(request->span, kept);
	request->selection.type = wall_type;
	return query_run(sources, request, add_points,
			 &(struct plot){ request, cJSON_AddArrayToObject(json, "points") }, err);
}
