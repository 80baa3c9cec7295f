/* One alert, and its JSON: as Alertmanager sends it, and as it is saved. */
#pragma once

#include <cJSON.h>
#include <cpulens/collector.h>

#include "exporter/model/span.h"

struct alert {
	cJSON *labels;
	int n_omitted_labels; /* that did not fit */
	int64_t start_ns;
	int64_t end_ns;	 /* 0 while it fires */
	int64_t at_ns;	 /* its start on this host's clock, which may be behind the sender's */
	int64_t from_ns; /* where its baseline ends and its profile begins */
	uint64_t serial; /* in the order of arrival */
};

/* Reads the webhook's form, or the saved one. Fails with -EINVAL, and with what it lacks. */
int alert_parse(const cJSON *json, struct alert *ret, struct error *err);
void alert_clear(gpointer alert);

/*
 * Sets `at_ns` and `from_ns` of an alert that has just arrived. The history begins at `oldest_ns`.
 */
void alert_place(struct alert *alert, int64_t now_ns, int64_t oldest_ns);

/* An alert on cpulens's own series has these labels, which narrow its profile. Ends with NULL. */
extern const char *const alert_filter_labels[];

/* "" if it has none of that name. */
const char *alert_label(const struct alert *alert, const char *name);
/* What its profile is compared with. */
struct span alert_baseline(const struct alert *alert);
/* All that its links need of the history. */
struct span alert_pin(const struct alert *alert);

/* The alert's labels, status and times, as the webhook gave them. */
cJSON *alert_json(const struct alert *alert);

/* Reads a time to the millisecond, which is how times are saved and shown. 0 if there is none. */
int64_t alert_json_time(const cJSON *object, const char *name);
