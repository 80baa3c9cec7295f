#include "exporter/config/refine.h"

#include <errno.h>
#include <glib.h>
#include <string.h>

#include "exporter/base/clock.h"
#include "exporter/base/log.h"
#include "exporter/base/units.h"
#include "exporter/web/listen.h"

#define MAX_CGROUP_BYTES 254
#define MAX_COMM_BYTES 15

int refine_not_empty(char **value, struct error *err)
{
	return **value ? 0 : error_set(err, -EINVAL, "the value is empty");
}

int refine_listen_address(char **value, struct error *err)
{
	struct listen_address address;

	return listen_address_parse(*value, &address, err);
}

int refine_external_url(char **value, struct error *err)
{
	char *url = *value;

	if (!*url)
		return 0;

	/* It goes into exemplars, whose labels Prometheus does not unescape. */
	for (const char *c = url; *c; c++)
		if (!g_ascii_isgraph(*c) || strchr("\"\\<>", *c))
			return error_set(err, -EINVAL,
					 "\"%s\" has a character that a URL must percent-encode",
					 url);

	g_autoptr(GUri) uri = g_uri_parse(url, G_URI_FLAGS_NONE, NULL);

	if (!uri || !g_uri_get_host(uri) || !*g_uri_get_host(uri) ||
	    !g_strv_contains((const char *[]){ "http", "https", NULL }, g_uri_get_scheme(uri)))
		return error_set(err, -EINVAL, "\"%s\" is not a URL such as http://host:19747",
				 url);
	if (g_uri_get_userinfo(uri) || g_uri_get_query(uri) || g_uri_get_fragment(uri))
		return error_set(err, -EINVAL, "the URL cannot have a user, a query or a fragment");

	while (g_str_has_suffix(url, "/"))
		url[strlen(url) - 1] = '\0';
	return 0;
}

int refine_cgroup(char **value, struct error *err)
{
	g_auto(GStrv) parts = g_strsplit(*value, "/", -1);
	g_autoptr(GString) path = g_string_new(NULL);

	if (!**value)
		return error_set(err, -EINVAL, "the value is empty; the root cgroup is /");
	for (char **part = parts; *part; part++) {
		if (strcmp(*part, "..") == 0)
			return error_set(err, -EINVAL,
					 "\"%s\" has \"..\": give the path from the root", *value);
		if (**part && strcmp(*part, ".") != 0)
			g_string_append_printf(path, "/%s", *part);
	}
	if (path->len > MAX_CGROUP_BYTES)
		return error_set(err, -ENAMETOOLONG, "the path has %zu bytes, and the limit is %d",
				 path->len, MAX_CGROUP_BYTES);

	g_free(*value);
	*value = g_strdup(path->len ? path->str : "/");
	return 0;
}

int refine_comm(char **value, struct error *err)
{
	(*value)[strnlen(*value, MAX_COMM_BYTES)] = '\0';
	return refine_not_empty(value, err);
}

int refine_whole_seconds(char **value, struct error *err)
{
	int64_t ns;

	if (duration_parse(*value, &ns) < 0 || ns % NS_PER_SECOND)
		return error_set(err, -EINVAL, "%s is not a whole number of seconds", *value);
	return 0;
}

int refine_log_level(char **value, struct error *err)
{
	if (log_level_parse(*value) < 0)
		return error_set(err, -EINVAL, "\"%s\" is not debug, info, warn or error", *value);
	return 0;
}
