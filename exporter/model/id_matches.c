#include "exporter/model/id_matches.h"

#include <errno.h>

void id_matches_clear(struct id_matches *matches)
{
	for (int i = 0; i < 2; i++) {
		g_free(matches->cgroups[i]);
		g_free(matches->types[i]);
	}
}

static void add_name(char *names[2], const char *name)
{
	if (!name || names[1] || g_strcmp0(names[0], name) == 0)
		return;
	names[names[0] != NULL] = g_strdup(name);
}

void id_matches_add_labels(struct id_matches *matches, const struct selection *selection,
			   const struct labels *labels)
{
	if (selection->hashes.scope == HASHED_NONE)
		return;

	g_autofree char *cgroup =
		selection_find_hashed(selection, labels_get(labels, LABEL_CGROUP));

	add_name(matches->cgroups, cgroup);
}

void id_matches_add_type(struct id_matches *matches, const struct selection *selection,
			 const char *type)
{
	if (!selection->type.name)
		add_name(matches->types, type);
}

static int check_names(const char *parameter, char *const names[2], struct error *err)
{
	if (!names[1])
		return 0;
	return error_set(err, -EINVAL, "this id fits two: add %s=%.220s or %s=%.220s", parameter,
			 names[0], parameter, names[1]);
}

int id_matches_check(struct id_matches *matches, const struct id_matches *base, struct error *err)
{
	for (int i = 0; base && i < 2; i++) {
		add_name(matches->cgroups, base->cgroups[i]);
		add_name(matches->types, base->types[i]);
	}
	return check_names("cgroup", matches->cgroups, err) ?:
		       check_names("type", matches->types, err);
}
