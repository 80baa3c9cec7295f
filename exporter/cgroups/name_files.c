#include "exporter/cgroups/name_files.h"

#include <limits.h>
#include <string.h>

#include "exporter/base/json.h"

#define HEX_DIGITS "0123456789abcdef"
#define NAME_CHARACTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-._"
#define LOG_SUFFIX ".log"

/* A name that is too long is refused, since a part of it could be another's. */
static bool copy_name(char *field, size_t size_bytes, const char *name)
{
	return name[0] && !name[strspn(name, NAME_CHARACTERS)] &&
	       g_strlcpy(field, name, size_bytes) < size_bytes;
}

#define COPY_NAME(field, name) copy_name(field, sizeof(field), name)

/* Kubernetes allows no underscore in any of its names. */
bool name_parse_pod_folder(const char *name, struct cgroup_identity *ret)
{
	g_auto(GStrv) parts = g_strsplit(name, "_", -1);

	return g_strv_length(parts) == 3 && COPY_NAME(ret->pod_namespace, parts[0]) &&
	       COPY_NAME(ret->pod, parts[1]) && COPY_NAME(ret->pod_uid, parts[2]);
}

bool name_parse_container_log(const char *name, struct cgroup_identity *ret)
{
	if (!g_str_has_suffix(name, LOG_SUFFIX))
		return false;

	g_autofree char *stem = g_strndup(name, strlen(name) - strlen(LOG_SUFFIX));
	g_auto(GStrv) parts = g_strsplit(stem, "_", -1);
	char *id = g_strv_length(parts) == 3 ? strrchr(parts[2], '-') : NULL;

	if (!id)
		return false;
	*id++ = '\0';

	size_t min_digits =
		strlen(name) == NAME_MAX ? SHORT_ID_DIGITS : sizeof(ret->container_id) - 1;

	return strlen(id) >= min_digits && !id[strspn(id, HEX_DIGITS)] &&
	       COPY_NAME(ret->pod, parts[0]) && COPY_NAME(ret->pod_namespace, parts[1]) &&
	       COPY_NAME(ret->container, parts[2]) && COPY_NAME(ret->container_id, id);
}

bool name_parse_docker_config(const char *text, struct cgroup_identity *ret)
{
	AUTO(cJSON_Delete) cJSON *json = cJSON_Parse(text);
	const char *id = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(json, "ID"));
	const char *name = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(json, "Name"));

	return id && name && name[0] == '/' && COPY_NAME(ret->container_id, id) &&
	       COPY_NAME(ret->container, name + 1);
}
