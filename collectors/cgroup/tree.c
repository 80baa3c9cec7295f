#include "collectors/cgroup/tree.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "collectors/cgroup/hierarchy.h"
#include "exporter/base/cleanup.h"

DEFINE_AUTO(DIR, closedir)

static void add_node(GPtrArray *nodes, const struct collector_host *host,
		     struct cgroup_node *parent, const char *name)
{
	const char *prefix = parent && parent->parent ? parent->path : "";
	g_autofree struct cgroup_node *node =
		g_malloc0(sizeof(*node) + strlen(prefix) + strlen(name) + sizeof("/"));

	stpcpy(stpcpy(stpcpy(node->path, prefix), "/"), name);

	enum cgroup_scope scope = collector_cgroup_scope(host, node->path);

	node->parent = parent;
	node->name = parent ? node->path + strlen(prefix) + 1 : ".";
	node->depth = parent ? parent->depth + 1 : 0;
	node->target = scope == CGROUP_TARGET;
	if (scope != CGROUP_OUTSIDE)
		g_ptr_array_add(nodes, g_steal_pointer(&node));
}

/* A cgroup can be removed at any moment, so one that cannot be listed simply has no children. */
static void add_children(GPtrArray *nodes, const struct collector_host *host,
			 struct hierarchy *hierarchy, struct cgroup_node *node)
{
	int parent_fd = hierarchy_parent_fd(hierarchy, node);
	struct stat status;

	/* Most cgroups are leaves, and the link count tells so without a listing of their files. */
	if (fstatat(parent_fd, node->name, &status, 0) < 0 || status.st_nlink == 2)
		return;

	AUTO_CLOSE int fd = openat(parent_fd, node->name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	AUTO(closedir) DIR *dir = fdopendir(fd);

	if (!dir)
		return;
	fd = -1;
	for (const struct dirent *entry; (entry = readdir(dir));)
		if (entry->d_type == DT_DIR && strcmp(entry->d_name, ".") != 0 &&
		    strcmp(entry->d_name, "..") != 0)
			add_node(nodes, host, node, entry->d_name);
}

GPtrArray *cgroup_tree_list(const struct collector_host *host, struct hierarchy *hierarchy)
{
	GPtrArray *nodes = g_ptr_array_new_with_free_func(g_free);

	add_node(nodes, host, NULL, "");
	for (unsigned int i = 0; i < nodes->len; i++)
		add_children(nodes, host, hierarchy, nodes->pdata[i]);
	return nodes;
}

static int compare_claims(const void *left, const void *right)
{
	const struct cgroup_node *a = *(struct cgroup_node *const *)left;
	const struct cgroup_node *b = *(struct cgroup_node *const *)right;

	if (a->incumbent != b->incumbent)
		return a->incumbent ? -1 : 1;
	if (a->depth != b->depth)
		return a->depth < b->depth ? -1 : 1;
	return strcmp(a->path, b->path);
}

unsigned int cgroup_tree_choose(GPtrArray *nodes, unsigned int max, GHashTable **places)
{
	g_autoptr(GHashTable) previous = g_steal_pointer(places);
	g_autoptr(GHashTable) labels = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	unsigned int omitted = 0;

	for (unsigned int i = 0; previous && i < nodes->len; i++) {
		struct cgroup_node *node = nodes->pdata[i];

		node->incumbent = g_hash_table_contains(previous, node->path);
	}
	g_ptr_array_sort(nodes, compare_claims);

	*places = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	for (unsigned int i = 0; i < nodes->len; i++) {
		struct cgroup_node *node = nodes->pdata[i];

		if (!node->target)
			continue;
		node->chosen = g_hash_table_size(labels) < max &&
			       g_hash_table_add(labels, g_utf8_make_valid(node->path, -1));
		if (node->chosen)
			g_hash_table_add(*places, g_strdup(node->path));
		else
			omitted++;
	}
	return omitted;
}
