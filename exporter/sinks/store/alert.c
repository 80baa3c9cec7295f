#include "exporter/sinks/store/alert.h"

#include <errno.h>
#include <string.h>

#include "exporter/base/clock.h"
#include "exporter/base/instant.h"
#include "exporter/base/json.h"

#define MAX_LABEL_BYTES 1024

/* An alert fires some minutes after its trouble began, so its profile begins before it. */
#define MINUTE_NS (60 * NS_PER_SECOND)
#define BASELINE_NS (30 * MINUTE_NS)
#define BEFORE_NS (5 * MINUTE_NS)
#define AFTER_NS (10 * MINUTE_NS)

/* Explain looks for a calm base in the hour before a range, so a pin keeps that too. */
#define SEARCHED_NS (60 * MINUTE_NS)

const char *const alert_filter_labels[] = { "cgroup", "unit", "pod_uid", "container_id",
					    "comm",   "cpu",  "reason",	 NULL };

void alert_clear(gpointer alert)
{
	cJSON_Delete(((struct alert *)alert)->labels);
}

static const char *text_of(const cJSON *object, const char *name)
{
	return cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(object, name));
}

int64_t alert_json_time(const cJSON *object, const char *name)
{
	const char *text = text_of(object, name);
	int64_t time_ns;

	if (!text || instant_parse(text, 0, &time_ns) < 0 || time_ns > INT64_MAX / 2)
		return 0;
	return time_ns - time_ns % NS_PER_MS;
}

static bool is_essential(const char *name)
{
	return g_str_equal(name, "alertname") || g_strv_contains(alert_filter_labels, name);
}

/* Keeps those that fit. The name and the filters get their room first. */
static void copy_labels(struct alert *alert, const cJSON *labels)
{
	size_t room = MAX_LABEL_BYTES;
	const cJSON *label;

	alert->labels = cJSON_CreateObject();
	for (int essential = 1; essential >= 0; essential--) {
		cJSON_ArrayForEach(label, labels) {
			if (!cJSON_IsString(label) || is_essential(label->string) != essential ||
			    cJSON_GetObjectItemCaseSensitive(alert->labels, label->string))
				continue;

			size_t size = strlen(label->string) + strlen(label->valuestring) + 6;

			if (size > room) {
				alert->n_omitted_labels++;
				continue;
			}
			cJSON_AddStringToObject(alert->labels, label->string, label->valuestring);
			room -= size;
		}
	}
}

int alert_parse(const cJSON *json, struct alert *ret, struct error *err)
{
	const cJSON *labels = cJSON_GetObjectItemCaseSensitive(json, "labels");
	const cJSON *omitted = cJSON_GetObjectItemCaseSensitive(json, "omittedLabels");

	*ret = (struct alert){ .start_ns = alert_json_time(json, "startsAt"),
			       .from_ns = alert_json_time(json, "from") };
	if (!cJSON_IsObject(labels))
		return error_set(err, -EINVAL, "has no \"labels\"");
	copy_labels(ret, labels);
	if (ret->start_ns < BASELINE_NS)
		return error_set(err, -EINVAL, "has no \"startsAt\" between 1970 and 2116");
	if (!ret->n_omitted_labels && cJSON_IsNumber(omitted))
		ret->n_omitted_labels = MAX(omitted->valueint, 0);
	ret->at_ns = MAX(alert_json_time(json, "at") ?: ret->start_ns, BASELINE_NS);
	if (g_strcmp0(text_of(json, "status"), "resolved") == 0)
		ret->end_ns = MAX(alert_json_time(json, "endsAt"), ret->start_ns);
	return 0;
}

void alert_place(struct alert *alert, int64_t now_ns, int64_t oldest_ns)
{
	alert->at_ns = MIN(alert->start_ns, now_ns - now_ns % NS_PER_MS);
	alert->from_ns = alert->at_ns - BEFORE_NS;
	if (oldest_ns > alert->from_ns - MINUTE_NS)
		alert->from_ns = alert->at_ns;
}

const char *alert_label(const struct alert *alert, const char *name)
{
	return text_of(alert->labels, name) ?: "";
}

struct span alert_baseline(const struct alert *alert)
{
	return (struct span){ alert->at_ns - BASELINE_NS, alert->from_ns };
}

struct span alert_pin(const struct alert *alert)
{
	return (struct span){ MAX(alert->at_ns - BEFORE_NS - SEARCHED_NS, 0),
			      alert->at_ns + AFTER_NS };
}

cJSON *alert_json(const struct alert *alert)
{
	cJSON *json = cJSON_CreateObject();

	cJSON_AddItemToObject(json, "labels", cJSON_Duplicate(alert->labels, true));
	if (alert->n_omitted_labels)
		cJSON_AddNumberToObject(json, "omittedLabels", alert->n_omitted_labels);
	cJSON_AddStringToObject(json, "status", alert->end_ns ? "resolved" : "firing");
	json_add_time(json, "startsAt", alert->start_ns);
	if (alert->end_ns)
		json_add_time(json, "endsAt", alert->end_ns);
	return json;
}
