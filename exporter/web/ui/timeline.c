/* Time over a range, by reason or by core, read in one pass and with no stacks. */
#include <errno.h>

#include "exporter/base/json.h"
#include "exporter/query/timeline.h"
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
	const char *key; /* of the label by which a point is divided */
	cJSON *points;
};

static int add_points(const struct query *query, void *context)
{
	const struct plot *plot = context;
	const struct profile_request *request = plot->request;
	const char *const group_by[] = { plot->key, NULL };
	AUTO_STEP_TOTALS struct step_totals totals = {};
	int r = timeline_read(query, &request->selection, group_by, request->span,
			      timeline_step_ns(request->span), &totals);

	for (guint i = 0; r == 0 && i < totals.points->len; i++)
		cJSON_AddItemToArray(
			plot->points,
			point_json(&g_array_index(totals.points, struct timeline_point, i),
				   totals.profile));
	return r;
}

static void add_types(cJSON *array, struct recorder *recorder)
{
	g_autoptr(GArray) types = api_recorded_types(recorder);

	for (guint i = 0; i < types->len; i++)
		cJSON_AddItemToArray(
			array,
			cJSON_CreateString(g_array_index(types, struct profile_type, i).name));
}

int api_need_range(const struct profile_request *request, struct error *err)
{
	if (request->live_ns || request->id || request->recording || request->has_base)
		return error_set(err, -EINVAL,
				 "a timeline takes its range from from= and to= alone");
	return 0;
}

int api_timeline(const struct query_sources *sources, struct profile_request *request, cJSON *json,
		 struct error *err)
{
	int r = api_need_range(request, err);

	if (r < 0)
		return r;

	struct span present = { request->now_ns - 1, request->now_ns };
	struct span kept = span_join(history_extent(sources->history), present);

	json_add_time(json, "oldest", kept.from_ns);
	json_add_time(json, "now", request->now_ns);
	json_add_time(json, "from", request->span.from_ns);
	json_add_time(json, "to", request->span.to_ns);
	add_types(cJSON_AddArrayToObject(json, "types"), sources->recorder);

	request->span = span_intersect(request->span, kept);
	request->selection.type = wall_type;
	return query_run(
		sources, request, add_points,
		&(struct plot){ request, LABEL_REASON, cJSON_AddArrayToObject(json, "points") },
		err);
}

int api_cores(const struct query_sources *sources, struct profile_request *request, cJSON *json,
	      struct error *err)
{
	if (request->has_filter)
		return error_set(err, -EINVAL,
				 "the cores are the whole host's, so no filter applies");
	request->selection.type = host_type;
	request->selection.type.only_reason = "used";
	return api_need_range(request, err) ?:
					      query_run(sources, request, add_points,
							&(struct plot){ request, LABEL_CORE,
									cJSON_AddArrayToObject(json, "points") },
							err);
}
