#include "exporter/cgroups/selector.h"

#include <string.h>

#include "exporter/base/cleanup.h"

/* A quarter of the limit goes to the shallowest cgroups, whose usage covers those left out. */
#define SHALLOW_SHARE 4

struct cgroup_selector {
	const struct cgroup_mounts *mounts;
	const char *const *targets, *const *excluded;
	unsigned int max;

	GMutex lock;	    /* held for a whole update, so an older listing never wins */
	GHashTable *labels; /* of the selected cgroups */
	GHashTable *by_id;  /* every target: its label in `labels`, or NULL */
	bool warned;
};

struct cgroup_selector *cgroup_selector_new(const struct cgroup_mounts *mounts,
					    const char *const *targets, const char *const *excluded,
					    unsigned int max)
{
	struct cgroup_selector *selector = g_new0(struct cgroup_selector, 1);

	selector->mounts = mounts;
	selector->targets = targets;
	selector->excluded = excluded;
	selector->max = max;
	selector->labels = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	selector->by_id = g_hash_table_new(NULL, NULL);
	g_mutex_init(&selector->lock);
	return selector;
}

void cgroup_selector_free(struct cgroup_selector *selector)
{
	g_hash_table_unref(selector->by_id);
	g_hash_table_unref(selector->labels);
	g_mutex_clear(&selector->lock);
	g_free(selector);
}

const struct cgroup_mounts *cgroup_selector_mounts(const struct cgroup_selector *selector)
{
	return selector->mounts;
}

unsigned int cgroup_selector_max(const struct cgroup_selector *selector)
{
	return selector->max;
}

static int compare_priority(const void *left, const void *right)
{
	const struct cgroup_node *a = *(struct cgroup_node *const *)left;
	const struct cgroup_node *b = *(struct cgroup_node *const *)right;

	if (a->was_selected != b->was_selected)
		return a->was_selected ? -1 : 1;
	if (a->preferred != b->preferred)
		return a->preferred ? -1 : 1;
	if (a->depth != b->depth)
		return a->depth < b->depth ? -1 : 1;
	return strcmp(a->path, b->path);
}

static bool has_processes(struct hierarchy *cpu, const struct cgroup_node *node)
{
	AUTO_CLOSE int fd = hierarchy_open_file(cpu, node, "cgroup.procs");
	char first;

	return fd >= 0 && read(fd, &first, 1) > 0;
}

/* Only a cgroup with processes of its own has waits and events. `nodes` begin at the root. */
static void mark_preferred(GPtrArray *nodes, struct hierarchy *cpu, unsigned int max)
{
	unsigned int rank = 0;

	for (unsigned int i = 0; i < nodes->len; i++) {
		struct cgroup_node *node = nodes->pdata[i];

		if (node->target)
			node->preferred = rank++ < max / SHALLOW_SHARE ||
					  (!node->was_selected && has_processes(cpu, node));
	}
}

static void sort_by_priority(const struct cgroup_selector *selector, GPtrArray *nodes,
			     struct hierarchy *cpu, unsigned int max)
{
	unsigned int n_targets = 0, n_kept = 0;

	for (unsigned int i = 0; i < nodes->len; i++) {
		struct cgroup_node *node = nodes->pdata[i];

		node->was_selected = g_hash_table_contains(selector->labels, node->entry.label);
		n_targets += node->target;
		n_kept += node->was_selected;
	}
	if (n_targets > max && n_kept < max)
		mark_preferred(nodes, cpu, max);
	g_ptr_array_sort(nodes, compare_priority);
}

/* Selects the first `max` targets. Returns how many are left out. */
static unsigned int select_first(struct cgroup_selector *selector, GPtrArray *nodes,
				 unsigned int max)
{
	unsigned int omitted = 0;

	g_hash_table_remove_all(selector->by_id);
	g_hash_table_remove_all(selector->labels);
	for (unsigned int i = 0; i < nodes->len; i++) {
		struct cgroup_node *node = nodes->pdata[i];

		if (!node->target)
			continue;
		/* Someone can name a cgroup after the label of another whose path is cut. */
		node->entry.selected = g_hash_table_size(selector->labels) < max &&
				       !g_hash_table_contains(selector->labels, node->entry.label);

		char *label = node->entry.selected ? g_strdup(node->entry.label) : NULL;

		g_hash_table_insert(selector->by_id, GSIZE_TO_POINTER(node->id), label);
		if (label)
			g_hash_table_add(selector->labels, label);
		else
			omitted++;
	}
	return omitted;
}

GPtrArray *cgroup_selector_update(struct cgroup_selector *selector, struct hierarchy *cpu,
				  unsigned int *ret_omitted)
{
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&selector->lock);
	unsigned int max = selector->max;
	GPtrArray *nodes = cgroup_tree_list(selector->targets, selector->excluded, cpu);

	sort_by_priority(selector, nodes, cpu, max);
	*ret_omitted = select_first(selector, nodes, max);
	if (*ret_omitted && g_hash_table_size(selector->labels) == max && !selector->warned) {
		selector->warned = true;
		log_at(LOG_LEVEL_WARN,
		       "%u cgroups beyond the first %u have no series (cpulens_omitted_cgroups keeps count): raise --collector.cgroup.max, or narrow --target.cgroup",
		       *ret_omitted, max);
	}
	return nodes;
}

enum cgroup_status cgroup_selector_find(struct cgroup_selector *selector, uint64_t id,
					char **ret_label)
{
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&selector->lock);
	void *label;

	if (!g_hash_table_lookup_extended(selector->by_id, GSIZE_TO_POINTER(id), NULL, &label))
		return CGROUP_UNLISTED;
	if (!label)
		return CGROUP_OMITTED;
	*ret_label = g_strdup(label);
	return CGROUP_SELECTED;
}
