#include "exporter/formats/stall_list.h"

#include "exporter/base/clock.h"
#include "exporter/formats/link.h"
#include "exporter/model/id.h"

static void add_task(cJSON *object, const struct labels *labels)
{
	cJSON_AddStringToObject(object, "cgroup", labels_get(labels, LABEL_CGROUP));
	cJSON_AddStringToObject(object, "comm", labels_get(labels, LABEL_COMM));
	cJSON_AddNumberToObject(object, "pid", labels_get_number(labels, LABEL_PID));
}

static void add_if_known(cJSON *object, const struct labels *labels, const char *key)
{
	if (labels_get(labels, key)[0])
		cJSON_AddStringToObject(object, key, labels_get(labels, key));
}

static cJSON *stall_json(const struct event *stall, const char *external_url)
{
	const struct labels *holder = event_find_cause(stall, RELATION_HELD_CPU);
	struct profile_id id = profile_id_of_stall(stall);
	g_autofree char *query = g_strconcat("id=", id.text, NULL);
	cJSON *object = cJSON_CreateObject();

	cJSON_AddStringToObject(object, "id", id.text);
	cJSON_AddNumberToObject(object, "seconds", (double)stall->duration_ns / NS_PER_SECOND);
	json_add_time(object, "end", stall->end_ns);
	cJSON_AddStringToObject(object, "reason", labels_get(stall->labels, LABEL_REASON));
	add_if_known(object, stall->labels, LABEL_DETAIL);
	add_if_known(object, stall->labels, LABEL_FUNCTION);
	if (stall->count)
		cJSON_AddNumberToObject(object, "count", stall->count);
	add_task(object, stall->labels);
	cJSON_AddStringToObject(object, "thread", labels_get(stall->labels, LABEL_THREAD));
	cJSON_AddNumberToObject(object, "tid", stall->tid);
	cJSON_AddNumberToObject(object, "cpu", stall->cpu);
	if (holder)
		add_task(cJSON_AddObjectToObject(object, "holder"), holder);
	json_add_link(object, "profile", external_url, query);
	return object;
}

static void add_coverage(cJSON *object, const GArray *covered)
{
	const struct span *spans = (void *)covered->data;
	struct span extent = spans_extent(covered);

	json_add_range(object, extent.from_ns, extent.to_ns);

	cJSON *gaps = cJSON_AddArrayToObject(object, "gaps");

	for (guint i = 1; i < covered->len; i++) {
		cJSON *gap = cJSON_CreateObject();

		json_add_range(gap, spans[i - 1].to_ns, spans[i].from_ns);
		cJSON_AddItemToArray(gaps, gap);
	}
}

GBytes *stall_list_json(const struct event_list *list, const char *external_url)
{
	AUTO(cJSON_Delete) cJSON *json = cJSON_CreateObject();

	add_coverage(json, list->covered);

	cJSON *stalls = cJSON_AddArrayToObject(json, "stalls");

	for (guint i = 0; i < list->events->len; i++)
		cJSON_AddItemToArray(
			stalls,
			stall_json(&g_array_index(list->events, struct event, i), external_url));
	return json_bytes(json);
}
