/* The rows of Grafana's flame graph panel. In a comparison the base is its left side. */
#include "exporter/base/json.h"
#include "exporter/formats/call_tree.h"
#include "exporter/formats/format.h"

#define MAX_ROWS 16384

static GBytes *rows_write(const struct profile_answer *answer)
{
	AUTO(call_tree_free) struct call_tree *tree = call_tree_new(answer, MAX_ROWS);
	AUTO(cJSON_Delete) cJSON *json = cJSON_CreateArray();

	for (guint i = 0; i < tree->rows->len; i++) {
		const struct call_row *row = &g_array_index(tree->rows, struct call_row, i);
		cJSON *object = cJSON_CreateObject();

		cJSON_AddNumberToObject(object, "level", row->level);
		cJSON_AddNumberToObject(object, "value",
					answer->base ? row->total.base : row->total.value);
		cJSON_AddNumberToObject(object, "self",
					answer->base ? row->self.base : row->self.value);
		cJSON_AddStringToObject(object, "label", row->function->name);
		if (answer->base) {
			cJSON_AddNumberToObject(object, "valueRight", row->total.value);
			cJSON_AddNumberToObject(object, "selfRight", row->self.value);
		}
		cJSON_AddItemToArray(json, object);
	}
	return json_bytes(json);
}

const struct profile_format json_format = {
	.name = "json",
	.content_type = "application/json",
	.detail = DETAIL_STACKS,
	.write = rows_write,
};
