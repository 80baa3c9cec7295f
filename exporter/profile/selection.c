#include "exporter/profile/selection.h"

#include <string.h>

#include "exporter/cgroups/identity.h"
#include "exporter/profile/id.h"
#include "exporter/profile/reason.h"

/* Tools shorten a build id to this many digits, or more. */
#define MIN_SHORT_BUILD_ID 7

bool type_is_time(const char *type)
{
	return g_strv_contains(
		(const char *[]){ TYPE_CPU, TYPE_OFFCPU, TYPE_LOCK, TYPE_WALL, NULL }, type);
}

const char *type_unit(const char *type)
{
	if (type_is_time(type))
		return "nanoseconds";
	return g_str_equal(type, TYPE_ALLOC) ? "bytes" : "count";
}

bool selection_has_type(const struct selection *selection, const char *type)
{
	if (!selection->type)
		return profile_id_type_code(type) == selection->type_code;
	if (g_str_equal(selection->type, TYPE_WALL))
		return g_str_equal(type, TYPE_CPU) || g_str_equal(type, TYPE_OFFCPU);
	if (g_str_equal(selection->type, TYPE_LOCK))
		return g_str_equal(type, TYPE_OFFCPU);
	return g_str_equal(type, selection->type);
}

static bool passes(const char *wanted, const char *value)
{
	return !wanted || g_str_equal(wanted, value);
}

static bool in_subtree(const char *root, const char *path)
{
	size_t length = strlen(root);

	return strncmp(path, root, length) == 0 && (path[length] == '/' || path[length] == '\0');
}

static bool passes_cgroup(const struct selection *selection, const char *path)
{
	return !selection->cgroup || in_subtree(selection->cgroup, path) ||
	       (selection->given_cgroup && in_subtree(selection->given_cgroup, path));
}

/* A URL turns each + into a space, as in g++. */
static bool equal_but_for_plus(const char *given, const char *name)
{
	for (; *given && (*given == *name || (*given == ' ' && *name == '+')); given++)
		name++;
	return !*given && !*name;
}

static bool passes_comm(const struct selection *selection, const char *comm)
{
	return !selection->comm || equal_but_for_plus(selection->comm, comm) ||
	       (selection->given_comm && equal_but_for_plus(selection->given_comm, comm));
}

static bool passes_unit(const char *wanted, const char *unit)
{
	return passes(wanted, unit) ||
	       (g_str_has_prefix(unit, wanted) && strrchr(unit, '.') == unit + strlen(wanted));
}

static bool passes_pod_uid(const char *digits, const char *uid)
{
	for (; digits && *uid; uid++)
		if (*uid != '-' && *uid != *digits++)
			return false;
	return !digits || !*digits;
}

bool selection_has_build_id(const struct selection *selection, const char *build_id)
{
	if (strlen(selection->build_id) < MIN_SHORT_BUILD_ID)
		return g_str_equal(build_id, selection->build_id);
	return g_str_has_prefix(build_id, selection->build_id);
}

char *selection_find_hashed(const struct selection *selection, const char *cgroup)
{
	if (profile_id_cgroup_hash(cgroup) == selection->cgroup_hash &&
	    passes(selection->hashed_cgroup, cgroup))
		return g_strdup(cgroup);
	if (selection->hashed == HASHED_CGROUP || cgroup[0] != '/' || !cgroup[1])
		return NULL;

	g_autofree char *parent = g_path_get_dirname(cgroup);

	return selection_find_hashed(selection, parent);
}

static bool passes_hash(const struct selection *selection, const char *cgroup)
{
	if (selection->hashed == HASHED_NONE)
		return true;

	g_autofree char *found = selection_find_hashed(selection, cgroup);

	return found;
}

static bool passes_identity(const struct selection *selection, const char *cgroup)
{
	struct cgroup_identity identity;

	if (!selection->unit && !selection->pod_uid && !selection->container_id)
		return true;
	cgroup_identity_parse(cgroup, &identity);
	return passes_unit(selection->unit, identity.unit) &&
	       passes_pod_uid(selection->pod_uid, identity.pod_uid) &&
	       g_str_has_prefix(identity.container_id, selection->container_id ?: "");
}

bool selection_has_labels(const struct selection *selection, const struct labels *labels)
{
	if (g_strcmp0(selection->type, TYPE_LOCK) == 0 &&
	    !g_str_equal(labels->reason, reason_name(REASON_LOCK)))
		return false;
	return selection_has_type(selection, labels->type) &&
	       (!selection->has_pid || selection->pid == labels->pid) &&
	       (!selection->has_cpu || selection->cpu == labels->cpu) &&
	       passes_comm(selection, labels->comm) && passes(selection->reason, labels->reason) &&
	       passes_cgroup(selection, labels->cgroup) && passes_hash(selection, labels->cgroup) &&
	       passes_identity(selection, labels->cgroup);
}
