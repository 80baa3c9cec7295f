#include "exporter/unwind/cfi.h"
#include "exporter/unwind/table.h"

struct function_ranges {
	GArray *functions;
};

struct function_ranges *function_ranges_new(Elf *elf)
{
	struct function_ranges *ranges = g_new0(struct function_ranges, 1);
	struct image image;
	struct cfi cfi;

	if (image_init(&image, elf)) {
		cfi_init(&cfi, &image);
		ranges->functions = cfi.functions;
	}
	return ranges;
}

void function_ranges_free(struct function_ranges *ranges)
{
	if (!ranges)
		return;
	g_clear_pointer(&ranges->functions, g_array_unref);
	g_free(ranges);
}

static int locate(const void *key, const void *member)
{
	const struct cfi_function *function = member;
	uint64_t address = *(const uint64_t *)key;

	return address < function->start ? -1 : address - function->start >= function->size;
}

bool function_ranges_find(const struct function_ranges *ranges, uint64_t address,
			  uint64_t *ret_start)
{
	const GArray *all = ranges->functions;
	const struct cfi_function *found =
		all && all->len ? bsearch(&address, all->data, all->len, sizeof(*found), locate) :
				  NULL;

	if (found)
		*ret_start = found->start;
	return found;
}
