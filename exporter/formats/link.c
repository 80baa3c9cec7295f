#include "exporter/formats/link.h"

#include <stdbool.h>

void link_add_parameter(GString *query, const char *name, const char *value)
{
	g_string_append(query, query->len ? "&" : "");
	g_string_append_uri_escaped(query, name, NULL, false);
	g_string_append_c(query, '=');
	g_string_append_uri_escaped(query, value, "/:", false);
}

char *profile_address(const char *external_url, const char *query)
{
	return g_strconcat(external_url, g_str_has_suffix(external_url, "/") ? "" : "/", "profile?",
			   query, NULL);
}

void json_add_link(cJSON *object, const char *name, const char *external_url, const char *query)
{
	g_autofree char *link = profile_address(external_url, query);

	cJSON_AddStringToObject(object, name, link);
}
