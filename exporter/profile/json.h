/* The JSON of the API. */
#pragma once

#include <cJSON.h>

#include "exporter/profile/event_list.h"

DEFINE_AUTO(cJSON, cJSON_Delete)

/* Adds a time in RFC 3339. */
void json_add_time(cJSON *object, const char *name, int64_t wall_ns);
/* As "from" and "to". */
void json_add_span(cJSON *object, struct span span);
/* Adds the address of /profile?`query`, which is relative if `external_url` is "". */
void json_add_link(cJSON *object, const char *name, const char *external_url, const char *query);
GBytes *json_bytes(const cJSON *json);

GBytes *stalls_json(const struct event_list *list, const char *external_url);
