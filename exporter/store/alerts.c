#include "exporter/store/alerts.h"

#include <errno.h>
#include <string.h>

#include "exporter/base/clock.h"
#include "exporter/profile/instant.h"
#include "exporter/profile/json.h"
#include "exporter/profile/reason.h"
#include "exporter/store/database.h"

#define MAX_LABEL_BYTES 1024

/* An alert fires some minutes after its trouble began, so its profile begins before it. */
#define MINUTE_NS (60 * NS_PER_SECOND)
#define BASELINE_NS (30 * MINUTE_NS)
#define BEFORE_NS (5 * MINUTE_NS)
#define AFTER_NS (10 * MINUTE_NS)

struct alert {
	cJSON *labels;
	int64_t start_ns;
	int64_t end_ns;	 /* 0 while it fires */
	int64_t from_ns; /* where its baseline ends and its profile begins */
};

struct alerts {
	GMutex lock;
	GArray *list; /* struct alert, the one that started last first */
	uint64_t revision;
};

static void alert_clear(gpointer alert)
{
	cJSON_Delete(((struct alert *)alert)->labels);
}

static GArray *list_new(void)
{
	GArray *list = g_array_new(false, true, sizeof(struct alert));

	g_array_set_clear_func(list, alert_clear);
	return list;
}

struct alerts *alerts_new(void)
{
	struct alerts *alerts = g_new0(struct alerts, 1);

	alerts->list = list_new();
	return alerts;
}

void alerts_free(struct alerts *alerts)
{
	g_array_unref(alerts->list);
	g_free(alerts);
}

static struct span pin_of(const struct alert *alert)
{
	return (struct span){ alert->start_ns - BASELINE_NS, alert->start_ns + AFTER_NS };
}

static const char *text_of(const cJSON *object, const char *name)
{
	return cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(object, name));
}

/* To the millisecond, which is how a time is saved and shown. 0 if there is none. */
static int64_t time_of(const cJSON *object, const char *name)
{
	const char *text = text_of(object, name);
	int64_t time_ns;

	if (!text || instant_parse(text, 0, &time_ns) < 0 || time_ns > INT64_MAX / 2)
		return 0;
	return time_ns - time_ns % NS_PER_MS;
}

/* Keeps those that fit, which the name nearly always does, being near the front. */
static cJSON *copy_labels(const cJSON *labels)
{
	cJSON *copy = cJSON_CreateObject();
	size_t room = MAX_LABEL_BYTES;
	const cJSON *label;

	cJSON_ArrayForEach(label, labels) {
		size_t size = cJSON_IsString(label) ?
				      strlen(label->string) + strlen(label->valuestring) + 6 :
				      SIZE_MAX;

		if (size <= room && !cJSON_GetObjectItemCaseSensitive(copy, label->string)) {
			cJSON_AddStringToObject(copy, label->string, label->valuestring);
			room -= size;
		}
	}
	return copy;
}

/* The saved file has the webhook's own form, with `from` added. Returns NULL if it has not. */
static GArray *parse_list(const cJSON *json)
{
	const cJSON *items = cJSON_GetObjectItemCaseSensitive(json, "alerts"), *item;
	g_autoptr(GArray) list = list_new();

	if (!cJSON_IsArray(items))
		return NULL;
	cJSON_ArrayForEach(item, items) {
		const cJSON *labels = cJSON_GetObjectItemCaseSensitive(item, "labels");
		struct alert alert = { .start_ns = time_of(item, "startsAt"),
				       .from_ns = time_of(item, "from") };

		if (!cJSON_IsObject(labels) || alert.start_ns < BASELINE_NS)
			return NULL;
		if (g_strcmp0(text_of(item, "status"), "resolved") == 0)
			alert.end_ns = MAX(time_of(item, "endsAt"), alert.start_ns);
		alert.labels = copy_labels(labels);
		g_array_append_val(list, alert);
	}
	return g_steal_pointer(&list);
}

/* Alertmanager repeats an alert while it fires, and once more when it has ended. */
static void keep(struct alerts *alerts, struct alert *alert)
{
	guint i = 0;

	for (; i < alerts->list->len; i++) {
		struct alert *kept = &g_array_index(alerts->list, struct alert, i);

		if (kept->start_ns < alert->start_ns)
			break;
		if (kept->start_ns == alert->start_ns &&
		    cJSON_Compare(kept->labels, alert->labels, true)) {
			alerts->revision += alert->end_ns > kept->end_ns;
			kept->end_ns = MAX(kept->end_ns, alert->end_ns);
			return;
		}
	}
	g_array_insert_vals(alerts->list, i, alert, 1);
	alert->labels = NULL;
	g_array_set_size(alerts->list, MIN(alerts->list->len, MAX_ALERTS));
	alerts->revision++;
}

int alerts_receive(struct alerts *alerts, const char *body, size_t size_bytes, int64_t oldest_ns,
		   struct error *err)
{
	AUTO(cJSON_Delete)
	cJSON *json = g_utf8_validate(body, size_bytes, NULL) ?
			      cJSON_ParseWithLength(body, size_bytes) :
			      NULL;
	g_autoptr(GArray) list = parse_list(json);

	if (!json)
		return error_set(err, -EINVAL, "the body is not JSON");
	if (!list)
		return error_set(
			err, -EINVAL,
			"expected Alertmanager's webhook: \"alerts\", each with \"labels\" and \"startsAt\"");

	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&alerts->lock);

	for (guint i = 0; i < list->len; i++) {
		struct alert *alert = &g_array_index(list, struct alert, i);

		alert->from_ns = alert->start_ns - BEFORE_NS;
		if (oldest_ns > alert->from_ns - MINUTE_NS)
			alert->from_ns = alert->start_ns;
		keep(alerts, alert);
	}
	return 0;
}

int alerts_load(struct alerts *alerts, const char *text)
{
	AUTO(cJSON_Delete) cJSON *json = g_utf8_validate(text, -1, NULL) ? cJSON_Parse(text) : NULL;
	g_autoptr(GArray) list = parse_list(json);

	if (cJSON_GetNumberValue(cJSON_GetObjectItemCaseSensitive(json, "format")) > STORE_FORMAT)
		return -EPROTO;
	if (!list)
		return -EBADMSG;

	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&alerts->lock);

	for (guint i = 0; i < list->len; i++)
		keep(alerts, &g_array_index(list, struct alert, i));
	return 0;
}

static void add_parameter(GString *query, const char *name, const char *value)
{
	g_string_append_printf(query, "%s%s=", query->len ? "&" : "", name);
	g_string_append_uri_escaped(query, value, "/:", false);
}

static void add_time_parameter(GString *query, const char *name, int64_t time_ns)
{
	g_autofree char *text = clock_format(time_ns);

	add_parameter(query, name, text);
}

/* An alert on cpulens's own series has their labels, and those narrow its profile. */
static void add_filters(GString *query, const cJSON *labels)
{
	const char *cgroup = text_of(labels, "cgroup"), *cpu = text_of(labels, "cpu");
	const char *reason = text_of(labels, "reason");

	if (cgroup && cgroup[0] == '/')
		add_parameter(query, "cgroup", cgroup);
	if (cpu && g_ascii_string_to_unsigned(cpu, 10, 0, INT32_MAX, NULL, NULL))
		add_parameter(query, "cpu", cpu);
	if (reason && reason_parse(reason) >= 0) {
		add_parameter(query, "type", TYPE_OFFCPU);
		add_parameter(query, "reason", reason);
	}
}

static void add_links(cJSON *object, const struct alert *alert, const char *external_url)
{
	g_autoptr(GString) query = g_string_new(NULL);

	add_time_parameter(query, "from", alert->from_ns);
	add_time_parameter(query, "to", pin_of(alert).to_ns);
	add_filters(query, alert->labels);
	json_add_link(object, "profile", external_url, query->str);
	add_time_parameter(query, "base_from", pin_of(alert).from_ns);
	add_time_parameter(query, "base_to", alert->from_ns);
	json_add_link(object, "diff", external_url, query->str);
}

/* For the API with `external_url`, and for the file without. */
static GBytes *write_list(struct alerts *alerts, const char *external_url)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&alerts->lock);
	AUTO(cJSON_Delete) cJSON *json = cJSON_CreateObject();

	if (!external_url)
		cJSON_AddNumberToObject(json, "format", STORE_FORMAT);

	cJSON *items = cJSON_AddArrayToObject(json, "alerts");

	for (guint i = 0; i < alerts->list->len; i++) {
		const struct alert *alert = &g_array_index(alerts->list, struct alert, i);
		cJSON *item = cJSON_CreateObject();

		cJSON_AddItemToArray(items, item);
		cJSON_AddItemToObject(item, "labels", cJSON_Duplicate(alert->labels, true));
		cJSON_AddStringToObject(item, "status", alert->end_ns ? "resolved" : "firing");
		json_add_time(item, "startsAt", alert->start_ns);
		if (alert->end_ns)
			json_add_time(item, "endsAt", alert->end_ns);
		if (external_url)
			add_links(item, alert, external_url);
		else
			json_add_time(item, "from", alert->from_ns);
	}
	return json_bytes(json);
}

GBytes *alerts_json(struct alerts *alerts, const char *external_url)
{
	return write_list(alerts, external_url);
}

GBytes *alerts_save(struct alerts *alerts)
{
	return write_list(alerts, NULL);
}

GArray *alerts_pins(struct alerts *alerts)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&alerts->lock);
	GArray *pins = g_array_new(false, false, sizeof(struct span));

	for (guint i = 0; i < alerts->list->len; i++) {
		struct span pin = pin_of(&g_array_index(alerts->list, struct alert, i));

		g_array_append_val(pins, pin);
	}
	return pins;
}

uint64_t alerts_revision(struct alerts *alerts)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&alerts->lock);

	return alerts->revision;
}
