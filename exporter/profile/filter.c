#include "exporter/profile/filter.h"

#include <errno.h>
#include <glib.h>
#include <string.h>

#include "exporter/cgroups/identity.h"

#define HEX_DIGITS "0123456789abcdef"
#define CONTAINER_ID_DIGITS 64
#define POD_UID_DIGITS 32
#define COMM_BYTES 15

#define refuse(err, ...) (error_set((err), -EINVAL, __VA_ARGS__), NULL)

static const char *skip_prefix(const char *text, const char *prefix)
{
	return g_str_has_prefix(text, prefix) ? text + strlen(prefix) : text;
}

static void cut_suffix(char *text, const char *suffix)
{
	if (g_str_has_suffix(text, suffix))
		text[strlen(text) - strlen(suffix)] = '\0';
}

static bool is_enclosed(const char *text, char open, char close)
{
	size_t length = strlen(text);

	return length > 2 && text[0] == open && text[length - 1] == close;
}

static bool is_hex(const char *text)
{
	return text[0] && !text[strspn(text, HEX_DIGITS)];
}

char *filter_trim(const char *value)
{
	g_autofree char *text = g_strstrip(g_strdup(value));

	if (is_enclosed(text, '"', '"') || is_enclosed(text, '\'', '\''))
		return g_strndup(text + 1, strlen(text) - 2);
	return g_steal_pointer(&text);
}

/* The second is where systemd mounts version 2 beside version 1. */
static const char *skip_mount(const char *path)
{
	static const char *const mounts[] = { "/sys/fs/cgroup/unified", "/sys/fs/cgroup" };

	for (size_t i = 0; i < G_N_ELEMENTS(mounts); i++) {
		const char *rest = skip_prefix(path, mounts[i]);

		if (rest != path && (!rest[0] || rest[0] == '/'))
			return rest;
	}
	return path;
}

char *filter_clean_cgroup(const char *value, struct error *err)
{
	g_autofree char *path = g_utf8_make_valid(skip_prefix(value, "0::"), -1);

	if (g_ascii_isdigit(path[0]) && strstr(path, ":/"))
		return refuse(err, "the line of /proc/PID/cgroup that begins with 0::");
	if (path[0] != '/')
		return refuse(err, "a path that begins with /, such as /%.80s", path);
	if (g_str_has_suffix(path, "*"))
		return refuse(err, "one cgroup's path with no *: its descendants are included");
	if (strstr(path, "/../") || g_str_has_suffix(path, "/.."))
		return refuse(err, "a path with no .., as the host's /proc/PID/cgroup shows it");
	/* /proc says so of a cgroup that has been removed. */
	cut_suffix(path, " (deleted)");

	g_autofree char *relative = g_strconcat(".", path, NULL);
	g_autofree char *plain = g_canonicalize_filename(relative, "/");

	return g_strdup(g_str_equal(plain, "/") ? "" : skip_mount(plain));
}

/* The slice a-b.slice is the cgroup /a.slice/a-b.slice. */
static char *refuse_slice(const char *slice, struct error *err)
{
	g_autoptr(GString) path = g_string_new(NULL);

	if (g_str_equal(slice, "-.slice"))
		return refuse(err, "a unit that is no slice: use cgroup=/");
	for (const char *dash = strchr(slice, '-'); dash; dash = strchr(dash + 1, '-'))
		g_string_append_printf(path, "/%.*s.slice", (int)(dash - slice), slice);
	return refuse(err, "a unit that is no slice: use cgroup=%s/%s", path->str, slice);
}

char *filter_clean_unit(const char *value, struct error *err)
{
	static const char *const without_cgroup[] = { ".timer",	 ".target",    ".path",
						      ".device", ".automount", NULL };
	const char *suffix = strrchr(value, '.') ?: "";

	if (strlen(value) > NAME_MAX || strpbrk(value, "/* "))
		return refuse(err,
			      "one unit's name, such as nginx.service; a path goes in cgroup=");
	if (g_str_equal(suffix, ".slice"))
		return refuse_slice(value, err);
	if (g_strv_contains(without_cgroup, suffix))
		return refuse(err, "a unit that runs processes, such as %.*s.service",
			      (int)(suffix - value), value);
	return g_strdup(value);
}

char *filter_clean_pod_uid(const char *value, struct error *err)
{
	g_autofree char *lower = g_ascii_strdown(value, -1);
	g_autoptr(GString) digits = g_string_new(NULL);
	struct cgroup_identity identity;

	cgroup_identity_parse(lower, &identity);
	for (const char *c = identity.pod_uid[0] ? identity.pod_uid : lower; *c; c++)
		if (*c != '-' && *c != '_')
			g_string_append_c(digits, *c);
	if (digits->len != POD_UID_DIGITS || !is_hex(digits->str))
		return refuse(
			err,
			"a pod's whole UID, as `kubectl get pod NAME -o jsonpath={.metadata.uid}` prints it");
	return g_strdup(digits->str);
}

char *filter_clean_container_id(const char *value, struct error *err)
{
	g_autofree char *lower = g_ascii_strdown(value, -1);
	/* Kubernetes puts the runtime's name in front: containerd://, docker://, cri-o://. */
	const char *runtime_end = strstr(lower, "://");
	const char *id = runtime_end ? runtime_end + strlen("://") : lower;
	struct cgroup_identity identity;

	cgroup_identity_parse(id, &identity);
	if (identity.container_id[0])
		id = identity.container_id;
	if (strstr(lower, "sha256:"))
		return refuse(err, "a container's id, and this is an image's");
	if (!is_hex(id) || strlen(id) > CONTAINER_ID_DIGITS)
		return refuse(
			err,
			"a container's id in hex, or its beginning, as `docker ps` and `crictl ps` print it");
	return g_strdup(id);
}

char *filter_clean_build_id(const char *value, struct error *err)
{
	g_autofree char *lower = g_ascii_strdown(value, -1);
	/* file(1) prints "BuildID[sha1]=HEX," and readelf "Build ID: HEX". */
	const char *title_end = g_str_has_prefix(lower, "build") ? strpbrk(lower, "=:") : NULL;
	const char *id = title_end ? title_end + 1 + strspn(title_end + 1, " ") : lower;

	cut_suffix(lower, ",");
	id = skip_prefix(id, "0x");
	if (!is_hex(id))
		return refuse(err, "a GNU build id in hex, as `readelf -n FILE` prints it");
	return g_strdup(id);
}

char *filter_clean_comm(const char *value, struct error *err G_GNUC_UNUSED)
{
	/* ps puts a kernel thread in brackets, and shows a program with its folder. */
	bool bracketed = is_enclosed(value, '[', ']');
	const char *name = value[0] == '/' ? strrchr(value, '/') + 1 : value + bracketed;

	return g_utf8_make_valid(name, MIN(strlen(name) - bracketed, COMM_BYTES));
}
