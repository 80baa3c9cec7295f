#include "exporter/profile/selection.h"

#include <string.h>

#include "exporter/cgroups/identity.h"
#include "exporter/profile/id.h"
#include "exporter/profile/reason.h"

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

static bool passes_hash(const struct selection *selection, const char *cgroup)
{
	if (selection->hashed == HASHED_NONE ||
	    profile_id_cgroup_hash(cgroup) == selection->cgroup_hash)
		return true;
	if (selection->hashed == HASHED_CGROUP || cgroup[0] != '/' || !cgroup[1])
		return false;

	g_autofree char *parent = g_path_get_dirname(cgroup);

	return passes_hash(selection, parent);
}

static bool passes_identity(const struct selection *selection, const char *cgroup)
{
	struct cgroup_identity identity;

	if (!selection->unit && !selection->pod_uid && !selection->container_id)
		return true;
	cgroup_identity_parse(cgroup, &identity);
	return passes(selection->unit, identity.unit) &&
	       passes(selection->pod_uid, identity.pod_uid) &&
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
	       passes(selection->comm, labels->comm) && passes(selection->reason, labels->reason) &&
	       (!selection->cgroup || in_subtree(selection->cgroup, labels->cgroup)) &&
	       passes_hash(selection, labels->cgroup) && passes_identity(selection, labels->cgroup);
}
