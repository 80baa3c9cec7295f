#include "exporter/cgroups/list.h"

#include <errno.h>

#include "exporter/cgroups/identity.h"

#define HIERARCHIES (CGROUP_HIERARCHY_PRESSURE + 1)

struct listing {
	struct cgroup_list list; /* first, so that a pointer to it also points to the listing */
	GPtrArray *nodes;
	struct hierarchy hierarchies[HIERARCHIES];
	struct cgroup_names *names;
	bool has_fresh_names;
	struct cgroup_identity identity;
};

int cgroup_list_new(struct cgroup_selector *selector, struct cgroup_names *names,
		    struct cgroup_list **ret, struct error *err)
{
	const struct cgroup_mounts *mounts = cgroup_selector_mounts(selector);
	struct hierarchy cpu = hierarchy_open(mounts->cpu);

	if (cpu.root_fd < 0)
		return error_set(err, -errno, "cannot open the cgroup hierarchy %s: %m",
				 mounts->cpu);

	struct listing *listing = g_new0(struct listing, 1);
	GPtrArray *nodes = cgroup_selector_update(selector, &cpu, &listing->list.n_omitted);

	for (unsigned int i = 0; i < nodes->len; i++)
		((struct cgroup_node *)nodes->pdata[i])->entry.index = i;
	listing->nodes = nodes;
	listing->names = names;
	listing->list.entries = (const struct listed_cgroup *const *)nodes->pdata;
	listing->list.n_entries = nodes->len;
	listing->hierarchies[CGROUP_HIERARCHY_CPU] = cpu;
	listing->hierarchies[CGROUP_HIERARCHY_CPUACCT] = hierarchy_open(mounts->cpuacct);
	listing->hierarchies[CGROUP_HIERARCHY_PRESSURE] = hierarchy_open(mounts->pressure);
	*ret = &listing->list;
	return 0;
}

void collector_cgroup_list_free(struct cgroup_list *list)
{
	struct listing *listing = (struct listing *)list;

	if (!listing)
		return;
	for (int i = 0; i < HIERARCHIES; i++)
		hierarchy_close(&listing->hierarchies[i]);
	g_ptr_array_unref(listing->nodes);
	g_free(listing);
}

const struct cgroup_identity *collector_cgroup_identity(struct cgroup_list *list,
							const struct listed_cgroup *cgroup)
{
	struct listing *listing = (struct listing *)list;

	cgroup_identity_parse(cgroup->label, &listing->identity);
	cgroup_names_fill(listing->names, &listing->identity, &listing->has_fresh_names);
	return &listing->identity;
}

int collector_cgroup_open(struct cgroup_list *list, const struct listed_cgroup *cgroup,
			  enum cgroup_hierarchy hierarchy, const char *file)
{
	struct listing *listing = (struct listing *)list;

	if (hierarchy >= HIERARCHIES)
		return -EINVAL;
	return hierarchy_open_file(&listing->hierarchies[hierarchy],
				   (const struct cgroup_node *)cgroup, file);
}
