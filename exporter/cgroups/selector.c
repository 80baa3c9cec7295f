#include "exporter/cgroups/selector.h"

#include <string.h>

/* One in so many places is for the shallowest cgroups, whose usage covers those left out. */
#define SHALLOW_SHARE 4

struct cgroup_selector {
	const struct cgroup_mounts *mounts;
	const char *const *targets, *const *excluded;
	unsigned int max;

	GMutex lock;	   /* held for a whole update, so an older listing never wins */
	GHashTable *held;  /* the labels of the chosen */
	GHashTable *by_id; /* every target: its label in `held`, or NULL */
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
	selector->held = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	selector->by_id = g_hash_table_new(NULL, NULL);
	g_mutex_init(&selector->lock);
	return selector;
}

void cgroup_selector_free(struct cgroup_selector *selector)
{
	g_hash_table_unref(selector->by_id);
	g_hash_table_unref(selector->held);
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

static int compare_claims(const void *left, const void *right)
{
	const struct cgroup_node *a = *(struct cgroup_node *const *)left;
	const struct cgroup_node *b = *(struct cgroup_node *const *)right;

	if (a->incumbent != b->incumbent)
		return a->incumbent ? -1 : 1;
	if (a->favoured != b->favoured)
		return a->favoured ? -1 : 1;
	if (a->depth != b->depth)
		return a->depth < b->depth ? -1 : 1;
	return strcmp(a->path, b->path);
}

/* Only a cgroup with processes of its own has waits and events. `nodes` begin at the root. */
static void favour(GPtrArray *nodes, struct hierarchy *cpu, unsigned int max)
{
	char text[CGROUP_FILE_BYTES];
	unsigned int rank = 0;

	for (unsigned int i = 0; i < nodes->len; i++) {
		struct cgroup_node *node = nodes->pdata[i];

		if (node->target)
			node->favoured = rank++ < max / SHALLOW_SHARE ||
					 (!node->incumbent &&
					  hierarchy_read(cpu, node, "cgroup.procs", text));
	}
}

static void sort_by_claim(const struct cgroup_selector *selector, GPtrArray *nodes,
			  struct hierarchy *cpu, unsigned int max)
{
	unsigned int n_targets = 0, n_incumbents = 0;

	for (unsigned int i = 0; i < nodes->len; i++) {
		struct cgroup_node *node = nodes->pdata[i];

		node->incumbent = g_hash_table_contains(selector->held, node->label);
		n_targets += node->target;
		n_incumbents += node->incumbent;
	}
	if (n_targets > max && n_incumbents < max)
		favour(nodes, cpu, max);
	g_ptr_array_sort(nodes, compare_claims);
}

/* Returns how many targets are left out. */
static unsigned int choose(struct cgroup_selector *selector, GPtrArray *nodes, unsigned int max)
{
	unsigned int omitted = 0;

	g_hash_table_remove_all(selector->by_id);
	g_hash_table_remove_all(selector->held);
	for (unsigned int i = 0; i < nodes->len; i++) {
		struct cgroup_node *node = nodes->pdata[i];

		if (!node->target)
			continue;
		/* Someone can name a cgroup after the label of another whose path is cut. */
		node->selected = g_hash_table_size(selector->held) < max &&
				 !g_hash_table_contains(selector->held, node->label);

		char *label = node->selected ? g_strdup(node->label) : NULL;

		g_hash_table_insert(selector->by_id, GSIZE_TO_POINTER(node->id), label);
		if (label)
			g_hash_table_add(selector->held, label);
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

	sort_by_claim(selector, nodes, cpu, max);
	*ret_omitted = choose(selector, nodes, max);
	if (*ret_omitted && g_hash_table_size(selector->held) == max && !selector->warned) {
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
