/* Small additions to cJSON. */
#pragma once

#include <cJSON.h>
#include <glib.h>
#include <stdint.h>

#include "exporter/base/cleanup.h"

DEFINE_AUTO(cJSON, cJSON_Delete)

/* Adds a time in RFC 3339. */
void json_add_time(cJSON *object, const char *name, int64_t wall_ns);
/* Adds two, as "from" and "to". */
void json_add_range(cJSON *object, int64_t from_ns, int64_t to_ns);

/* On one line, with its newline. */
GBytes *json_bytes(const cJSON *json);
