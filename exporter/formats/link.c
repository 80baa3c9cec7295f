#include "exporter/formats/link.h"

void json_add_link(cJSON *object, const char *name, const char *external_url, const char *query)
{
	g_autofree char *link =
		g_strconcat(external_url, g_str_has_suffix(external_url, "/") ? "" : "/",
			    "profile?", query, NULL);

	cJSON_AddStringToObject(object, name, link);
}
