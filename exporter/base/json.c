#include "exporter/base/json.h"

#include <string.h>

#include "exporter/base/clock.h"

void json_add_time(cJSON *object, const char *name, int64_t wall_ns)
{
	g_autofree char *text = clock_format(wall_ns);

	cJSON_AddStringToObject(object, name, text);
}

void json_add_range(cJSON *object, int64_t from_ns, int64_t to_ns)
{
	json_add_time(object, "from", from_ns);
	json_add_time(object, "to", to_ns);
}

GBytes *json_bytes(const cJSON *json)
{
	g_autofree char *text = cJSON_PrintUnformatted(json);

	return g_bytes_new_take(g_strconcat(text, "\n", NULL), strlen(text) + 1);
}
