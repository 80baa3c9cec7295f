#include "exporter/cgroups/tree.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "exporter/base/cleanup.h"
#include "exporter/cgroups/hierarchy.h"
#include "exporter/cgroups/label.h"
#include "exporter/cgroups/scope.h"

DEFINE_AUTO(DIR, closedir)

struct walk {
	const char *const *targets, *const *excluded;
	struct hierarchy *hierarchy;
	GPtrArray *nodes;
};

static void node_free(void *node)
{
	g_free((char *)((struct cgroup_node *)node)->entry.label);
	g_free(node);
}

static void add_node(const struct walk *walk, struct cgroup_node *parent, const char *name,
		     uint64_t id)
{
	const char *prefix = parent && parent->parent ? parent->path : "";
	g_autofree struct cgroup_node *node =
		g_malloc0(sizeof(*node) + strlen(prefix) + strlen(name) + sizeof("/"));

	stpcpy(stpcpy(stpcpy(node->path, prefix), "/"), name);

	enum cgroup_scope scope = cgroup_scope_of(walk->targets, walk->excluded, node->path);

	if (scope == CGROUP_OUTSIDE)
		return;
	node->entry.parent = parent ? &parent->entry : NULL;
	node->entry.label = cgroup_label(node->path, id);
	node->id = id;
	node->parent = parent;
	node->name = parent ? node->path + strlen(prefix) + 1 : ".";
	node->depth = parent ? parent->depth + 1 : 0;
	node->target = scope == CGROUP_TARGET;
	g_ptr_array_add(walk->nodes, g_steal_pointer(&node));
}

/* A cgroup can be removed at any moment, so one that cannot be listed simply has no children. */
static void add_children(const struct walk *walk, struct cgroup_node *node)
{
	int parent_fd = hierarchy_parent_fd(walk->hierarchy, node);
	struct stat status;

	/* Most cgroups are leaves, and the link count shows that without listing their files. */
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
			add_node(walk, node, entry->d_name, entry->d_ino);
}

GPtrArray *cgroup_tree_list(const char *const *targets, const char *const *excluded,
			    struct hierarchy *hierarchy)
{
	GPtrArray *nodes = g_ptr_array_new_with_free_func(node_free);
	const struct walk walk = { targets, excluded, hierarchy, nodes };
	struct stat root = { 0 };

	fstat(hierarchy->root_fd, &root);
	add_node(&walk, NULL, "", root.st_ino);
	for (unsigned int i = 0; i < nodes->len; i++)
		add_children(&walk, nodes->pdata[i]);
	return nodes;
}
