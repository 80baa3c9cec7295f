#include "exporter/probes/cgroup_paths.h"

#include <bpf/bpf.h>
#include <glib.h>

#include "bpf/shared/shared.h"
#include "exporter/cgroups/label.h"

/* NOLINTNEXTLINE(misc-redundant-expression) */
_Static_assert(CGROUP_CUT_BYTES == PATH_BYTES - 1, "labels must know where the probes cut a path");

struct cgroup_paths {
	struct probes *probes;
	GHashTable *by_id;
	GArray *removed;    /* ids */
	uint64_t n_removed; /* the kernel's count at the last sweep */
};

char *cgroup_path_read(const struct probes *probes, uint64_t id)
{
	struct cgroup_entry entry;

	if (bpf_map_lookup_elem(probes_map_fd(probes, "cgroups"), &id, &entry) < 0)
		return NULL;
	if (entry.outside)
		return g_strdup(CGROUP_LABEL_OUTSIDE);
	return cgroup_label(entry.path[0] ? entry.path : "/", id);
}

struct cgroup_paths *cgroup_paths_new(struct probes *probes)
{
	struct cgroup_paths *paths = g_new0(struct cgroup_paths, 1);

	paths->probes = probes;
	paths->by_id = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	paths->removed = g_array_new(false, false, sizeof(uint64_t));
	return paths;
}

void cgroup_paths_free(struct cgroup_paths *paths)
{
	if (!paths)
		return;
	g_hash_table_unref(paths->by_id);
	g_array_unref(paths->removed);
	g_free(paths);
}

const char *cgroup_paths_get(struct cgroup_paths *paths, uint64_t id)
{
	char *path = g_hash_table_lookup(paths->by_id, GSIZE_TO_POINTER(id));

	if (path)
		return path;
	path = cgroup_path_read(paths->probes, id);
	if (!path)
		return "[unknown]";
	g_hash_table_insert(paths->by_id, GSIZE_TO_POINTER(id), path);
	return path;
}

void cgroup_paths_sweep(struct cgroup_paths *paths)
{
	uint64_t n_removed = probes_control(paths->probes)->cgroups_removed;
	int fd = probes_map_fd(paths->probes, "cgroups");
	struct cgroup_entry entry;
	uint64_t id;

	for (guint i = 0; i < paths->removed->len; i++) {
		id = g_array_index(paths->removed, uint64_t, i);
		bpf_map_delete_elem(fd, &id);
		g_hash_table_remove(paths->by_id, GSIZE_TO_POINTER(id));
	}
	g_array_set_size(paths->removed, 0);

	if (n_removed == paths->n_removed)
		return;
	paths->n_removed = n_removed;
	for (void *last = NULL; bpf_map_get_next_key(fd, last, &id) == 0; last = &id)
		if (bpf_map_lookup_elem(fd, &id, &entry) == 0 && entry.removed)
			g_array_append_val(paths->removed, id);
}
