#include "exporter/web/groups.h"

#include <errno.h>
#include <glib.h>
#include <grp.h>
#include <limits.h>
#include <pwd.h>

#define USER_ENTRY_BYTES (64 << 10)
/* A group's entry lists all its members. */
#define MIN_GROUP_ENTRY_BYTES (16 << 10)
#define MAX_GROUP_ENTRY_BYTES (16 << 20)

static bool find_group(const char *name, gid_t *ret)
{
	struct group group, *found = NULL;
	guint64 number;

	if (g_ascii_string_to_unsigned(name, 10, 0, (gid_t)-2, &number, NULL)) {
		*ret = number;
		return true;
	}
	for (size_t size = MIN_GROUP_ENTRY_BYTES; size <= MAX_GROUP_ENTRY_BYTES; size *= 4) {
		g_autofree char *entry = g_malloc(size);

		if (getgrnam_r(name, &group, entry, size, &found) != ERANGE)
			break;
	}
	if (found)
		*ret = group.gr_gid;
	return found;
}

bool groups_have_member(const char *uid, const char *const *groups)
{
	g_autofree char *entry = g_malloc(USER_ENTRY_BYTES);
	g_autofree gid_t *held = g_new(gid_t, NGROUPS_MAX);
	int n_held = NGROUPS_MAX;
	struct passwd user, *found = NULL;

	getpwuid_r(g_ascii_strtoull(uid, NULL, 10), &user, entry, USER_ENTRY_BYTES, &found);
	if (!found || getgrouplist(user.pw_name, user.pw_gid, held, &n_held) < 0)
		return false;

	for (; *groups; groups++) {
		gid_t gid;

		if (!find_group(*groups, &gid))
			continue;
		for (int i = 0; i < n_held; i++)
			if (held[i] == gid)
				return true;
	}
	return false;
}

int groups_check(const char *const *groups, struct error *err)
{
	g_autoptr(GString) missing = g_string_new(NULL);
	gid_t gid;

	for (; *groups; groups++)
		if (!find_group(*groups, &gid))
			g_string_append_printf(missing, "%s\"%s\"", missing->len ? " or " : "",
					       *groups);
	if (!missing->len)
		return 0;
	return error_set(
		err, -ENOENT,
		"--web.allow-group: this host has no group %s; correct the name, or make the group with groupadd",
		missing->str);
}
