#pragma once

#include "exporter/base/json.h"

/* Adds the address of /profile?`query`, which is relative if `external_url` is "". */
void json_add_link(cJSON *object, const char *name, const char *external_url, const char *query);
