#include "collectors/cgroup/places.h"

#include <string.h>

/* One in so many places is for the shallowest cgroups, whose usage covers those left out. */
#define SHALLOW_SHARE 4

struct cgroup_places {
	const struct collector_host *host;

	GMutex lock;	   /* held for a whole update, so an older listing never wins */
	GHashTable *held;  /* the labels of the chosen */
	GHashTable *by_id; /* every target: its label in `held`, or NULL */
	bool warned;
};

struct cgroup_places *cgroup_places_new(const struct collector_host *host)
{
	struct cgroup_places *places = g_new0(struct cgroup_places, 1);

	places->host = host;
	places->held = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	places->by_id = g_hash_table_new(NULL, NULL);
	g_mutex_init(&places->lock);
	return places;
}

void cgroup_places_free(struct cgroup_places *places)
{
	g_hash_table_unref(places->by_id);
	g_hash_table_unref(places->held);
	g_mutex_clear(&places->lock);
	g_free(places);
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

static void sort_by_claim(const struct cgroup_places *places, GPtrArray *nodes,
			  struct hierarchy *cpu, unsigned int max)
{
	unsigned int n_targets = 0, n_incumbents = 0;

	for (unsigned int i = 0; i < nodes->len; i++) {
		struct cgroup_node *node = nodes->pdata[i];

		node->incumbent = g_hash_table_contains(places->held, node->label);
		n_targets += node->target;
		n_incumbents += node->incumbent;
	}
	if (n_targets > max && n_incumbents < max)
		favour(nodes, cpu, max);
	g_ptr_array_sort(nodes, compare_claims);
}

/* Returns how many targets are left out. */
static unsigned int choose(struct cgroup_places *places, GPtrArray *nodes, unsigned int max)
{
	unsigned int omitted = 0;

	g_hash_table_remove_all(places->by_id);
	g_hash_table_remove_all(places->held);
	for (unsigned int i = 0; i < nodes->len; i++) {
		struct cgroup_node *node = nodes->pdata[i];

		if (!node->target)
			continue;
		/* Someone can name a cgroup after the label of another whose path is cut. */
		node->chosen = g_hash_table_size(places->held) < max &&
			       !g_hash_table_contains(places->held, node->label);

		char *label = node->chosen ? g_strdup(node->label) : NULL;

		g_hash_table_insert(places->by_id, GSIZE_TO_POINTER(node->id), label);
		if (label)
			g_hash_table_add(places->held, label);
		else
			omitted++;
	}
	return omitted;
}

GPtrArray *cgroup_places_update(struct cgroup_places *places, struct hierarchy *cpu,
				unsigned int *ret_omitted)
{
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&places->lock);
	unsigned int max = collector_flag_number(places->host, "collector.cgroup.max");
	GPtrArray *nodes = cgroup_tree_list(places->host, cpu);

	sort_by_claim(places, nodes, cpu, max);
	*ret_omitted = choose(places, nodes, max);
	if (*ret_omitted && g_hash_table_size(places->held) == max && !places->warned) {
		places->warned = true;
		log_at(LOG_LEVEL_WARN,
		       "%u cgroups beyond the first %u have no series (cpulens_omitted_cgroups keeps count): raise --collector.cgroup.max, or narrow --target.cgroup",
		       *ret_omitted, max);
	}
	return nodes;
}

enum cgroup_place cgroup_places_find(struct cgroup_places *places, uint64_t id, char **ret_label)
{
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&places->lock);
	void *label;

	if (!g_hash_table_lookup_extended(places->by_id, GSIZE_TO_POINTER(id), NULL, &label))
		return PLACE_UNLISTED;
	if (!label)
		return PLACE_OMITTED;
	*ret_label = g_strdup(label);
	return PLACE_HELD;
}
