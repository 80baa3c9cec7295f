#include "exporter/daemon/refine.h"

#include <errno.h>
#include <glib.h>
#include <string.h>

#include "exporter/base/clock.h"
#include "exporter/base/log.h"
#include "exporter/base/units.h"
#include "exporter/cgroups/label.h"
#include "exporter/sinks/otlp/client.h"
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

/* People also paste the whole address, for this signal or another. */
int refine_otlp_endpoint(char **value, struct error *err)
{
	static const char *const paths[] = { OTLP_PATH, "/v1/traces", "/v1/metrics", "/v1/logs" };
	char *url = g_strstrip(*value);

	/* The other errors quote the value. */
	if (strpbrk(url, "@?"))
		return error_set(
			err, -EINVAL,
			"the URL cannot have a user or a query: put secrets in --export.otlp.headers-file");
	if (refine_external_url(value, err) < 0)
		return error_set(err, -EINVAL, "\"%s\" is not a URL such as http://collector:4318",
				 url);
	for (size_t i = 0; i < G_N_ELEMENTS(paths); i++)
		if (g_str_has_suffix(url, paths[i]))
			url[strlen(url) - strlen(paths[i])] = '\0';
	return 0;
}

/* Takes off the spaces around it, and the start of a line of /proc/PID/cgroup. */
static const char *bare_path(char *text)
{
	const char *path = g_strstrip(text);

	if (g_regex_match_simple("^[0-9]+:[^:/]*:/", path, G_REGEX_RAW, 0))
		return strchr(path, '/');
	return path;
}

int refine_cgroup(char **value, struct error *err)
{
	g_autofree char *given = cgroup_label_to_path(bare_path(*value));
	g_auto(GStrv) parts = g_strsplit(given, "/", -1);
	g_autoptr(GString) path = g_string_new(NULL);
	int levels = 0;

	if (!*given)
		return error_set(err, -EINVAL, "the value is empty; the root cgroup is /");
	if (g_regex_match_simple("^[^/]+\\.(service|scope|socket|mount|swap)$", given, G_REGEX_RAW,
				 0))
		return error_set(
			err, -EINVAL,
			"\"%s\" is a unit, and not a path such as /system.slice/%s: systemctl show -P ControlGroup %s prints its path",
			given, given, given);
	for (char **part = parts; *part; part++) {
		if (strcmp(*part, "..") == 0)
			return error_set(err, -EINVAL,
					 "\"%s\" has \"..\": give the path from the root", given);
		if (!**part || strcmp(*part, ".") == 0)
			continue;
		g_string_append_printf(path, "/%s", *part);
		levels++;
	}
	if (path->len > MAX_CGROUP_BYTES)
		return error_set(err, -ENAMETOOLONG, "the path has %zu bytes, and the limit is %d",
				 path->len, MAX_CGROUP_BYTES);
	if (levels > CGROUP_CUT_LEVELS)
		return error_set(err, -ENAMETOOLONG, "the path has %d levels, and the limit is %d",
				 levels, CGROUP_CUT_LEVELS);

	g_free(*value);
	*value = g_strdup(path->len ? path->str : "/");
	return 0;
}

int refine_comm(char **value, struct error *err)
{
	char *name = g_strchug(*value);

	if (strchr(name, ','))
		return error_set(err, -EINVAL, "\"%s\" is a list: repeat the flag for each name",
				 name);
	if (strpbrk(name, "*?"))
		return error_set(
			err, -EINVAL,
			"\"%s\" is a pattern: repeat the flag for each name, as ps -eo comm prints it",
			name);
	/* A name that the kernel has cut can end in a space. */
	if (strlen(name) != MAX_COMM_BYTES)
		g_strchomp(name);
	name[strnlen(name, MAX_COMM_BYTES)] = '\0';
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
