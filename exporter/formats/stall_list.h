/* The reply of /api/v1/stalls. */
#pragma once

#include "exporter/model/event_list.h"

GBytes *stall_list_json(const struct event_list *list, const char *external_url);
