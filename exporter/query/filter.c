#include "exporter/query/filter.h"

#include <errno.h>
#include <glib.h>
#include <string.h>

#include "bpf/shared/shared.h"
#include "exporter/cgroups/identity.h"
#include "exporter/model/reason.h"
#include "exporter/model/trace_ids.h"
#include "exporter/sources/types.h"

#define HEX_DIGITS "0123456789abcdef"
#define CONTAINER_ID_DIGITS 64
#define POD_UID_DIGITS 32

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

/* A path with no slash at its end, so the root is "". */
static char *clean_cgroup(const char *value, struct error *err)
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

static bool in_subtree(const char *root, const char *path)
{
	size_t length = strlen(root);

	return strncmp(path, root, length) == 0 && (path[length] == '/' || path[length] == '\0');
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

static char *clean_unit(const char *value, struct error *err)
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

/* The unit may lack its suffix. */
static bool in_unit(const char *wanted, const char *cgroup)
{
	struct cgroup_identity identity;

	cgroup_identity_parse(cgroup, &identity);
	return g_str_equal(identity.unit, wanted) ||
	       (g_str_has_prefix(identity.unit, wanted) &&
		strrchr(identity.unit, '.') == identity.unit + strlen(wanted));
}

/* In lower case, and without dashes. */
static char *clean_pod_uid(const char *value, struct error *err)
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

static bool in_pod(const char *digits, const char *cgroup)
{
	struct cgroup_identity identity;

	cgroup_identity_parse(cgroup, &identity);
	for (const char *uid = identity.pod_uid; *uid; uid++)
		if (*uid != '-' && *uid != *digits++)
			return false;
	return !*digits;
}

static char *clean_container_id(const char *value, struct error *err)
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

static bool in_container(const char *id_start, const char *cgroup)
{
	struct cgroup_identity identity;

	cgroup_identity_parse(cgroup, &identity);
	return g_str_has_prefix(identity.container_id, id_start);
}

static char *clean_name(const char *value, struct error *err)
{
	if (!value[0] || value[strspn(value, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-._")])
		return refuse(err, "one whole name, as `kubectl get` or `docker ps` prints it");
	return g_strdup(value);
}

/* `kubectl get -o name` puts the kind in front. */
static char *clean_namespace(const char *value, struct error *err)
{
	return clean_name(skip_prefix(value, "namespace/"), err);
}

static char *clean_pod(const char *value, struct error *err)
{
	const char *name = skip_prefix(skip_prefix(value, "pod/"), "pods/");

	if (strchr(name, '/'))
		return refuse(err, "a pod's name alone: its namespace goes in namespace=");
	return clean_name(name, err);
}

/* `docker inspect` puts a slash in front. */
static char *clean_container(const char *value, struct error *err)
{
	return clean_name(skip_prefix(value, "/"), err);
}

/* Takes a W3C traceparent too, in which the id is the part at that index. */
static char *clean_id(const char *value, size_t digits, int index, struct error *err)
{
	g_autofree char *lower = g_ascii_strdown(value, -1);
	g_auto(GStrv) parts = g_strsplit(skip_prefix(lower, "0x"), "-", -1);
	guint n_parts = g_strv_length(parts);
	const char *id = n_parts == 1 ? parts[0] : n_parts == 4 ? parts[index] : "";

	if (!is_hex(id) || strlen(id) > digits)
		return refuse(err, "%zu hexadecimal digits, or a traceparent", digits);

	/* Jaeger and Tempo leave out the zeroes in front. */
	g_autofree char *zeroes = g_strnfill(digits - strlen(id), '0');

	return g_strconcat(zeroes, id, NULL);
}

static char *clean_trace_id(const char *value, struct error *err)
{
	return clean_id(value, TRACE_ID_DIGITS, 1, err);
}

static char *clean_span_id(const char *value, struct error *err)
{
	return clean_id(value, SPAN_ID_DIGITS, 2, err);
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

/* What the kernel keeps of a process's name. */
static char *clean_comm(const char *value, struct error *err G_GNUC_UNUSED)
{
	/* ps puts a kernel thread in brackets, and shows a program with its folder. */
	bool bracketed = is_enclosed(value, '[', ']');
	const char *name = value[0] == '/' ? strrchr(value, '/') + 1 : value + bracketed;

	return g_utf8_make_valid(name, MIN(strlen(name) - bracketed, COMM_BYTES - 1));
}

static char *clean_thread(const char *value, struct error *err G_GNUC_UNUSED)
{
	return g_utf8_make_valid(value, MIN(strlen(value), COMM_BYTES - 1));
}

/* A URL turns each + into a space, as in g++. */
static bool equal_but_for_plus(const char *given, const char *name)
{
	for (; *given && (*given == *name || (*given == ' ' && *name == '+')); given++)
		name++;
	return !*given && !*name;
}

int filter_read_number(const char *value, uint32_t min, uint32_t max, uint32_t *ret,
		       struct error *err)
{
	guint64 number;

	if (!g_ascii_string_to_unsigned(value, 10, min, max, &number, NULL))
		return error_set(err, -EINVAL, "a whole number from %u to %u", min, max);
	*ret = number;
	return 0;
}

static char *clean_number(const char *value, struct error *err)
{
	uint32_t number = 0;

	if (filter_read_number(value, 0, INT32_MAX, &number, err) < 0)
		return NULL;

	struct label_number spelled = label_number(number);

	return g_strdup(spelled.text);
}

static char *clean_reason(const char *value, struct error *err)
{
	g_autoptr(GString) expected = g_string_new(NULL);

	if (profile_type_of_reason(value))
		return g_strdup(value);

	g_autofree const struct profile_type **types = profile_types_list();

	for (const struct profile_type **type = types; *type; type++) {
		if (!(*type)->reasons)
			continue;

		g_autofree char *reasons = g_strjoinv(", ", (char **)(*type)->reasons);

		g_string_append_printf(expected, "%sone of %s, for type=%s",
				       expected->len ? "; or " : "", reasons, (*type)->name);
	}
	return refuse(err, "%s; or " REASON_NAME_BUSY ", for a list of stalls alone",
		      expected->str);
}

static char *clean_idle(const char *value, struct error *err)
{
	if (!g_strv_contains((const char *[]){ IDLE_INCLUDE, IDLE_EXCLUDE, IDLE_ONLY, NULL },
			     value))
		return refuse(err, IDLE_INCLUDE ", " IDLE_EXCLUDE " or " IDLE_ONLY);
	return g_strdup(value);
}

static bool passes_idle(const char *wanted, const char *idle)
{
	return !g_str_equal(wanted, idle[0] ? IDLE_EXCLUDE : IDLE_ONLY);
}

/* clang-format off */
const struct filter filters[] = {
	{ "cgroup", LABEL_CGROUP, clean_cgroup, in_subtree, .tries_given = true, .names_subject = true },
	{ "unit", LABEL_CGROUP, clean_unit, in_unit, .names_subject = true },
	{ "pod_uid", LABEL_CGROUP, clean_pod_uid, in_pod, .names_subject = true },
	{ "container_id", LABEL_CGROUP, clean_container_id, in_container, .names_subject = true },
	{ "namespace", LABEL_NAMESPACE, clean_namespace, .names_subject = true },
	{ "pod", LABEL_POD, clean_pod, .names_subject = true },
	{ "container", LABEL_CONTAINER, clean_container, .names_subject = true },
	{ "pid", LABEL_PID, clean_number, .names_subject = true },
	{ "comm", LABEL_COMM, clean_comm, equal_but_for_plus, .tries_given = true },
	{ "reason", LABEL_REASON, clean_reason, .stalls_value = REASON_NAME_BUSY },
	{ "thread", LABEL_THREAD, clean_thread, equal_but_for_plus, .tries_given = true },
	{ "tid", LABEL_TID, .clean = clean_number },
	{ "idle", LABEL_IDLE, clean_idle, .passes = passes_idle },
	{ "trace_id", LABEL_TRACE_ID, .clean = clean_trace_id },
	{ "span_id", LABEL_SPAN_ID, .clean = clean_span_id },
	{},
};
/* clang-format on */

G_STATIC_ASSERT(G_N_ELEMENTS(filters) + FILTER_MAX_OWN_LABELS <= SELECTION_MAX_FILTERS);

static char *clean_own_value(const char *value, struct error *err G_GNUC_UNUSED)
{
	return g_utf8_make_valid(value,
				 MIN(strlen(value), sizeof(((struct program_label *)0)->value)));
}

struct filter filter_for_own_label(const char *name)
{
	return (struct filter){ name, name, clean_own_value, equal_but_for_plus,
				.tries_given = true };
}

const struct filter *filter_find(const char *name)
{
	for (const struct filter *filter = filters; filter->name; filter++)
		if (g_str_equal(filter->name, name))
			return filter;
	return NULL;
}
