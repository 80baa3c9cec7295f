#pragma once

#include "exporter/base/json.h"

/* Appends NAME=VALUE to a query string, escaped. */
void link_add_parameter(GString *query, const char *name, const char *value);

/* The address of /profile?`query`, to be freed. It is relative if `external_url` is "". */
char *profile_address(const char *external_url, const char *query);
void json_add_link(cJSON *object, const char *name, const char *external_url, const char *query);
