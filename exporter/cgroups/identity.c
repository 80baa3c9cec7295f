#include "exporter/cgroups/identity.h"

#include <glib.h>
#include <limits.h>
#include <string.h>

#define HEX_DIGITS "0123456789abcdef"
#define CONTAINER_ID_LENGTH 64
#define UUID_LENGTH 36
#define STATIC_POD_HASH_LENGTH 32

/* podUID from the cgroupfs driver, or systemd's kubepods-burstable-podUID.slice with _ for -. */
static bool parse_pod(const char *name, struct cgroup_identity *identity)
{
	const char *marker = g_str_has_prefix(name, "pod") ? name : g_strrstr(name, "-pod");

	if (!marker)
		return false;

	const char *uid = strchr(marker, 'd') + 1;
	size_t length = strspn(uid, HEX_DIGITS "-_");

	if (length != UUID_LENGTH && length != STATIC_POD_HASH_LENGTH)
		return false;
	if (uid[length] != '\0' && !g_str_has_prefix(uid + length, ".slice"))
		return false;
	g_strlcpy(identity->pod_uid, uid, length + 1);
	g_strdelimit(identity->pod_uid, "_", '-');
	return true;
}

/*
 * ID, RUNTIME-ID, RUNTIME-ID.scope or SLICE:RUNTIME:ID. The monitors of CRI-O and podman sit beside
 * their containers under the same id.
 */
static bool parse_container(const char *name, struct cgroup_identity *identity)
{
	size_t length = strlen(name) - (g_str_has_suffix(name, ".scope") ? strlen(".scope") : 0);

	if (length < CONTAINER_ID_LENGTH || strstr(name, "conmon-"))
		return false;

	const char *id = name + length - CONTAINER_ID_LENGTH;

	if (strspn(id, HEX_DIGITS) != CONTAINER_ID_LENGTH || (id > name && !strchr("-:", id[-1])))
		return false;
	g_strlcpy(identity->container_id, id, sizeof(identity->container_id));
	return true;
}

static bool parse_unit(const char *name, struct cgroup_identity *identity)
{
	static const char *const suffixes[] = {
		".service", ".scope", ".socket", ".mount", ".swap", NULL,
	};
	const char *suffix = strrchr(name, '.');

	if (!suffix || !g_strv_contains(suffixes, suffix))
		return false;
	/* systemd puts _ before a name that could collide with a controller's files. */
	g_strlcpy(identity->unit, name + (name[0] == '_'), sizeof(identity->unit));
	return true;
}

/* Adds what one component names, and returns its level. */
static const char *parse_component(const char *name, struct cgroup_identity *identity)
{
	bool in_container = identity->container_id[0], in_pod = identity->pod_uid[0];
	const char *level = "other";

	if (!in_container && !identity->unit[0] && parse_unit(name, identity) && !in_pod)
		level = "unit";
	if (!in_pod && parse_pod(name, identity))
		level = "pod";
	if (!in_container && parse_container(name, identity))
		level = "container";
	return level;
}

/* Copies the path's next component to `name`. Returns the rest of the path, or NULL at its end. */
static const char *next_component(const char *path, char name[static NAME_MAX + 1])
{
	path += strspn(path, "/");

	size_t length = strcspn(path, "/");

	g_strlcpy(name, path, MIN(length, NAME_MAX) + 1);
	return length ? path + length : NULL;
}

size_t cgroup_tenant_length(const char *path)
{
	struct cgroup_identity identity = { 0 };
	char name[NAME_MAX + 1];

	for (const char *rest = path; (rest = next_component(rest, name));)
		if (strcmp(parse_component(name, &identity), "other") != 0)
			return rest - path;
	return 0;
}

void cgroup_identity_parse(const char *path, struct cgroup_identity *ret)
{
	const char *level = "other";
	char name[NAME_MAX + 1];

	*ret = (struct cgroup_identity){ 0 };
	while ((path = next_component(path, name)))
		level = parse_component(name, ret);
	g_strlcpy(ret->level, level, sizeof(ret->level));
}
