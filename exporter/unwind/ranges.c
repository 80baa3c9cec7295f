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

bool function_ranges_find(const struct function_ranges *ranges, uint64_t address,
			  uint64_t *ret_start)
{
	const struct cfi_function *found =
		ranges->functions ? cfi_find_function(ranges->functions, address) : NULL;

	if (found)
		*ret_start = found->start;
	return found;
}
