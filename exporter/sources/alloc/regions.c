#include "exporter/sources/alloc/regions.h"

#include <math.h>

#include "exporter/base/sorted.h"

/* Ordered by their ends, so the first that a range can touch is the first to end after its start.
 */
struct region {
	struct place end;
	uint64_t start, mapped_bytes;
	struct held_block block;
};

static int compare_places(const void *x, const void *y, void *unused G_GNUC_UNUSED)
{
	const struct place *a = x, *b = y;

	if (a->pid != b->pid)
		return COMPARE(a->pid, b->pid);
	return COMPARE(a->incarnation, b->incarnation) ?: COMPARE(a->address, b->address);
}

GTree *regions_new(void)
{
	return g_tree_new_full(compare_places, NULL, g_free, NULL);
}

static bool add(GTree *regions, struct region region, uint64_t start, uint64_t end)
{
	if (start >= end)
		return true;
	if (g_tree_nnodes(regions) >= MAX_REGIONS)
		return false;
	region.start = start;
	region.end.address = end;
	g_tree_insert(regions, g_memdup2(&region, sizeof(region)), NULL);
	return true;
}

bool regions_apply(GTree *regions, const struct region_change *change, uint64_t page_bytes)
{
	const struct place *place = &change->place;
	uint64_t mapped_bytes = (change->length_bytes + page_bytes - 1) / page_bytes * page_bytes;
	uint64_t start = place->address, end = start + mapped_bytes;
	bool fits = true;

	/* The kernel refuses such a call. */
	if (start % page_bytes || end <= start)
		return true;
	for (GTreeNode *node; (node = g_tree_upper_bound(regions, place));) {
		struct region old = *(struct region *)g_tree_node_key(node);

		if (old.end.pid != place->pid || old.end.incarnation != place->incarnation ||
		    old.start >= end)
			break;
		g_tree_remove(regions, &old);
		fits &= add(regions, old, old.start, start);
		fits &= add(regions, old, end, old.end.address);
	}
	if (change->block.weight)
		fits &= add(regions, (struct region){ *place, 0, mapped_bytes, change->block },
			    start, end);
	return fits;
}

void regions_visit(GTree *regions, region_visitor *visit, void *context)
{
	for (GTreeNode *node = g_tree_node_first(regions); node; node = g_tree_node_next(node)) {
		const struct region *region = g_tree_node_key(node);
		struct held_block block = region->block;

		block.weight =
			llround((double)block.weight * (region->end.address - region->start) /
				region->mapped_bytes);
		visit(context, &region->end, &block);
	}
}
