#include "exporter/formats/stall_list.h"

#include "exporter/base/clock.h"
#include "exporter/formats/link.h"
#include "exporter/model/event_facts.h"
#include "exporter/model/id.h"

static void add_if_known(cJSON *object, const struct labels *labels, const char *key)
{
	if (labels_get(labels, key)[0])
		cJSON_AddStringToObject(object, key, labels_get(labels, key));
}

static void add_pod(cJSON *object, const struct labels *labels)
{
	add_if_known(object, labels, LABEL_NAMESPACE);
	add_if_known(object, labels, LABEL_POD);
	add_if_known(object, labels, LABEL_CONTAINER);
}

static void add_task(cJSON *object, const struct labels *labels)
{
	cJSON_AddStringToObject(object, "cgroup", labels_get(labels, LABEL_CGROUP));
	add_pod(object, labels);
	cJSON_AddStringToObject(object, "comm", labels_get(labels, LABEL_COMM));
	cJSON_AddNumberToObject(object, "pid", labels_get_number(labels, LABEL_PID));
}

static void add_flag(cJSON *object, const struct event *event, const char *key)
{
	if (event_has(event, key))
		cJSON_AddTrueToObject(object, key);
}

static void add_number_if_known(cJSON *object, const struct labels *labels, const char *key)
{
	if (labels_get(labels, key)[0])
		cJSON_AddNumberToObject(object, key,
					g_ascii_strtoull(labels_get(labels, key), NULL, 10));
}

static void add_profile_link(cJSON *object, struct profile_id id, const char *external_url)
{
	g_autofree char *query = g_strconcat("id=", id.text, NULL);

	if (external_url)
		json_add_link(object, "profile", external_url, query);
}

static cJSON *cause_json(const struct event *stall, unsigned int index, const char *external_url)
{
	static const char *const keys[] = { LABEL_CGROUP, LABEL_COMM,	LABEL_THREAD,
					    LABEL_REASON, LABEL_DETAIL, LABEL_FUNCTION,
					    LABEL_DEVICE, LABEL_PEER };
	const struct event *cause = event_cause(stall, index);
	struct profile_id id = profile_id_of_cause(stall, index);
	cJSON *object = cJSON_CreateObject();

	add_if_known(object, cause->labels, LABEL_RELATION);
	if (cause->duration_ns)
		cJSON_AddNumberToObject(object, "seconds",
					(double)cause->duration_ns / NS_PER_SECOND);
	json_add_time(object, "end", cause->end_ns);
	for (size_t i = 0; i < G_N_ELEMENTS(keys); i++)
		add_if_known(object, cause->labels, keys[i]);
	add_pod(object, cause->labels);
	add_number_if_known(object, cause->labels, LABEL_PID);
	if (cause->tid)
		cJSON_AddNumberToObject(object, "tid", cause->tid);
	add_number_if_known(object, cause->labels, LABEL_BYTES);
	if (event_has_samples(cause))
		cJSON_AddNumberToObject(object, "samples", event_sum_samples(cause).count);
	if (cause->stack || cause->samples) {
		cJSON_AddStringToObject(object, "id", id.text);
		add_profile_link(object, id, external_url);
	}
	return object;
}

cJSON *stall_json(const struct event *stall, const char *external_url)
{
	const struct labels *holder = event_holder(stall);
	struct profile_id id = profile_id_of_stall(stall);
	cJSON *object = cJSON_CreateObject();

	cJSON_AddStringToObject(object, "id", id.text);
	cJSON_AddNumberToObject(object, "seconds", (double)stall->duration_ns / NS_PER_SECOND);
	json_add_time(object, "end", stall->end_ns);
	cJSON_AddStringToObject(object, "reason", labels_get(stall->labels, LABEL_REASON));
	add_if_known(object, stall->labels, LABEL_DETAIL);
	add_if_known(object, stall->labels, LABEL_FUNCTION);
	add_if_known(object, stall->labels, LABEL_DEVICE);
	add_if_known(object, stall->labels, LABEL_PEER);
	add_number_if_known(object, stall->labels, LABEL_THREADS);
	add_flag(object, stall, LABEL_ONGOING);
	add_flag(object, stall, LABEL_DEADLOCK);
	if (stall->count)
		cJSON_AddNumberToObject(object, "count", stall->count);
	add_task(object, stall->labels);
	cJSON_AddStringToObject(object, "thread", labels_get(stall->labels, LABEL_THREAD));
	if (stall->tid) {
		cJSON_AddNumberToObject(object, "tid", stall->tid);
		cJSON_AddNumberToObject(object, "cpu", stall->cpu);
	}
	add_if_known(object, stall->labels, LABEL_TRACE_ID);
	add_if_known(object, stall->labels, LABEL_SPAN_ID);
	if (holder)
		add_task(cJSON_AddObjectToObject(object, "holder"), holder);
	add_profile_link(object, id, external_url);

	cJSON *causes = event_n_causes(stall) ? cJSON_AddArrayToObject(object, "cause") : NULL;

	for (unsigned int i = 0; i < event_n_causes(stall); i++)
		cJSON_AddItemToArray(causes, cause_json(stall, i, external_url));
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
