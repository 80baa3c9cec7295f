/*
 * The list is short, and anyone who may post can fill it. So the alerts of a crowded hour push out
 * each other before any others, and an alert that leaves the list leaves its pin behind.
 */
#include "exporter/sinks/store/alerts.h"

#include <errno.h>

#include "exporter/base/clock.h"
#include "exporter/base/hash.h"
#include "exporter/base/json.h"
#include "exporter/sinks/store/alert.h"
#include "exporter/sinks/store/database.h"

#define HOUR_NS (3600 * NS_PER_SECOND)

/* By how much a sender's clock may be ahead. */
#define MAX_SKEW_NS HOUR_NS

/* When the list is full, an hour that has more alerts than this loses one of its own. */
#define CROWD_ALERTS 50

#define MAX_LEFT_PINS 1000

struct alerts {
	GMutex lock;
	GArray *list;	   /* struct alert, the one that started last first */
	GArray *left_pins; /* of those that have left it, as from spans_new() */
	uint64_t last_serial, revision;
};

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
	alerts->left_pins = spans_new();
	return alerts;
}

void alerts_free(struct alerts *alerts)
{
	g_array_unref(alerts->list);
	g_array_unref(alerts->left_pins);
	g_free(alerts);
}

static struct alert *alert_at(const struct alerts *alerts, guint index)
{
	return &g_array_index(alerts->list, struct alert, index);
}

/*
 * A saved alert can start in the future: it may be false, or the clock may not have been set yet.
 * So it is hidden and is the first to be evicted, but is not dropped at once.
 */
static bool is_in_future(const struct alert *alert, int64_t now_ns)
{
	return alert->at_ns > now_ns + MAX_SKEW_NS;
}

/* Of the alerts from `first` to `end`, the last to arrive with the commonest name. */
static guint choose_in_crowd(const struct alerts *alerts, guint first, guint end)
{
	g_autoptr(GHashTable) counts = g_hash_table_new(hash_table_text, g_str_equal);
	guint chosen = first, most = 0;

	for (guint i = first; i < end; i++) {
		char *name = (char *)alert_label(alert_at(alerts, i), "alertname");
		guint count = GPOINTER_TO_UINT(g_hash_table_lookup(counts, name));

		g_hash_table_insert(counts, name, GUINT_TO_POINTER(count + 1));
	}
	for (guint i = first; i < end; i++) {
		const struct alert *alert = alert_at(alerts, i);
		guint count = GPOINTER_TO_UINT(
			g_hash_table_lookup(counts, alert_label(alert, "alertname")));

		if (count > most ||
		    (count == most && alert->serial > alert_at(alerts, chosen)->serial)) {
			chosen = i;
			most = count;
		}
	}
	return chosen;
}

static guint choose_leaver(const struct alerts *alerts, int64_t now_ns)
{
	guint crowd_first = 0, crowd_size = 0;

	if (is_in_future(alert_at(alerts, 0), now_ns))
		return 0;
	for (guint first = 0, last = 0; last < alerts->list->len; last++) {
		while (alert_at(alerts, first)->start_ns - alert_at(alerts, last)->start_ns >
		       HOUR_NS)
			first++;
		if (last - first >= crowd_size) {
			crowd_first = first;
			crowd_size = last - first + 1;
		}
	}
	if (crowd_size > CROWD_ALERTS)
		return choose_in_crowd(alerts, crowd_first, crowd_first + crowd_size);
	return alerts->list->len - 1;
}

static void leave_pin(struct alerts *alerts, struct span pin)
{
	spans_add(alerts->left_pins, pin);
	if (alerts->left_pins->len > MAX_LEFT_PINS)
		g_array_remove_index(alerts->left_pins, 0);
}

/* Alertmanager repeats an alert while it fires, and once more when it has ended. */
static void keep(struct alerts *alerts, struct alert *alert, int64_t now_ns)
{
	guint i = 0;

	for (; i < alerts->list->len && alert_at(alerts, i)->start_ns >= alert->start_ns; i++) {
		struct alert *kept = alert_at(alerts, i);

		if (kept->start_ns == alert->start_ns &&
		    cJSON_Compare(kept->labels, alert->labels, true)) {
			alerts->revision += alert->end_ns > kept->end_ns;
			kept->end_ns = MAX(kept->end_ns, alert->end_ns);
			return;
		}
	}
	alert->serial = ++alerts->last_serial;
	g_array_insert_vals(alerts->list, i, alert, 1);
	alert->labels = NULL;
	alerts->revision++;
	if (alerts->list->len <= MAX_ALERTS)
		return;

	guint leaver = choose_leaver(alerts, now_ns);

	if (!is_in_future(alert_at(alerts, leaver), now_ns))
		leave_pin(alerts, alert_pin(alert_at(alerts, leaver)));
	g_array_remove_index(alerts->list, leaver);
}

static int check_start(const struct alert *alert, int64_t now_ns, struct error *err)
{
	if (alert->start_ns <= now_ns + MAX_SKEW_NS)
		return 0;

	g_autofree char *start = clock_format(alert->start_ns), *now = clock_format(now_ns);

	return error_set(err, -EINVAL,
			 "starts at %s, over an hour after this host's %s: check both clocks",
			 start, now);
}

static int receive_one(struct alerts *alerts, const cJSON *json, int64_t now_ns, int64_t oldest_ns,
		       struct error *err)
{
	__attribute__((cleanup(alert_clear))) struct alert alert = {};
	struct error cause;

	if (alert_parse(json, &alert, &cause) < 0 || check_start(&alert, now_ns, &cause) < 0)
		return error_set(err, -EINVAL, "\"%.80s\" %s", alert_label(&alert, "alertname"),
				 cause.message);
	alert_place(&alert, now_ns, oldest_ns);

	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&alerts->lock);

	keep(alerts, &alert, now_ns);
	return 0;
}

int alerts_receive(struct alerts *alerts, const char *body, size_t size_bytes, int64_t now_ns,
		   int64_t oldest_ns, struct error *err)
{
	AUTO(cJSON_Delete)
	cJSON *json = g_utf8_validate(body, size_bytes, NULL) ?
			      cJSON_ParseWithLength(body, size_bytes) :
			      NULL;
	const cJSON *items = cJSON_GetObjectItemCaseSensitive(json, "alerts"), *item;
	struct error last_refusal;
	int n_refused = 0;

	if (!json)
		return error_set(err, -EINVAL, "the body is not JSON");
	if (!cJSON_IsArray(items))
		return error_set(
			err, -EINVAL,
			"expected Alertmanager's webhook: \"alerts\", each with \"labels\" and \"startsAt\"");
	cJSON_ArrayForEach(item, items)
		n_refused += receive_one(alerts, item, now_ns, oldest_ns, &last_refusal) < 0;
	if (!n_refused)
		return 0;
	return error_set(err, -EINVAL, "kept %d alerts and refused %d: the alert %s",
			 cJSON_GetArraySize(items) - n_refused, n_refused, last_refusal.message);
}

/* Returns NULL unless all are good. */
static GArray *parse_saved(const cJSON *items)
{
	g_autoptr(GArray) list = list_new();
	const cJSON *item;

	if (!cJSON_IsArray(items))
		return NULL;
	cJSON_ArrayForEach(item, items) {
		g_array_set_size(list, list->len + 1);
		if (alert_parse(item, &g_array_index(list, struct alert, list->len - 1),
				&(struct error){}) < 0)
			return NULL;
	}
	return g_steal_pointer(&list);
}

int alerts_load(struct alerts *alerts, const char *text, int64_t now_ns)
{
	AUTO(cJSON_Delete) cJSON *json = g_utf8_validate(text, -1, NULL) ? cJSON_Parse(text) : NULL;
	g_autoptr(GArray) list = parse_saved(cJSON_GetObjectItemCaseSensitive(json, "alerts"));
	const cJSON *pins = cJSON_GetObjectItemCaseSensitive(json, "pins"), *pin;

	if (cJSON_GetNumberValue(cJSON_GetObjectItemCaseSensitive(json, "format")) > STORE_FORMAT)
		return -EPROTO;
	if (!list)
		return -EBADMSG;

	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&alerts->lock);

	cJSON_ArrayForEach(pin, pins)
		leave_pin(alerts, (struct span){ alert_json_time(pin, "from"),
						 alert_json_time(pin, "to") });
	for (guint i = 0; i < list->len; i++)
		keep(alerts, &g_array_index(list, struct alert, i), now_ns);
	return 0;
}

GArray *alerts_list(struct alerts *alerts, int64_t now_ns)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&alerts->lock);
	GArray *list = list_new();

	for (guint i = 0; i < alerts->list->len; i++) {
		struct alert copy = *alert_at(alerts, i);

		if (is_in_future(&copy, now_ns))
			continue;
		copy.labels = cJSON_Duplicate(copy.labels, true);
		g_array_append_val(list, copy);
	}
	return list;
}

static cJSON *saved_json(const struct alert *alert)
{
	cJSON *json = alert_json(alert);

	json_add_time(json, "at", alert->at_ns);
	json_add_time(json, "from", alert->from_ns);
	return json;
}

GBytes *alerts_save(struct alerts *alerts)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&alerts->lock);
	AUTO(cJSON_Delete) cJSON *json = cJSON_CreateObject();

	cJSON_AddNumberToObject(json, "format", STORE_FORMAT);

	cJSON *items = cJSON_AddArrayToObject(json, "alerts");
	cJSON *pins = cJSON_AddArrayToObject(json, "pins");

	for (guint i = 0; i < alerts->list->len; i++)
		cJSON_AddItemToArray(items, saved_json(alert_at(alerts, i)));
	for (guint i = 0; i < alerts->left_pins->len; i++) {
		struct span span = g_array_index(alerts->left_pins, struct span, i);
		cJSON *pin = cJSON_CreateObject();

		json_add_range(pin, span.from_ns, span.to_ns);
		cJSON_AddItemToArray(pins, pin);
	}
	return json_bytes(json);
}

GArray *alerts_pins(struct alerts *alerts)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&alerts->lock);
	GArray *pins = g_array_copy(alerts->left_pins);

	for (guint i = 0; i < alerts->list->len; i++) {
		struct span pin = alert_pin(alert_at(alerts, i));

		g_array_append_val(pins, pin);
	}
	return pins;
}

uint64_t alerts_revision(struct alerts *alerts)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&alerts->lock);

	return alerts->revision;
}
