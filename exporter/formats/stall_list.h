/* The reply of /api/v1/stalls. */
#pragma once

#include "exporter/base/json.h"
#include "exporter/model/event_list.h"

GBytes *stall_list_json(const struct event_list *list, const char *external_url);
/* One entry of that list. With NULL for the URL, it has no links. */
cJSON *stall_json(const struct event *stall, const char *external_url);
