#include "exporter/runtimes/go/go_labels.h"

#include <string.h>

#include "bpf/runtimes/go_labels.h"
#include "exporter/unwind/go_rules.h"

#define MAX_SETTER_BYTES 256
#define MIN_LABELS_OFFSET 256

G_STATIC_ASSERT(sizeof(struct go_label_layout) <= sizeof(uint64_t));

/* Returns N if the code begins with MOVQ AX, N(register) or MOVD R0, N(register), or else 0. */
static uint32_t stored_at(const struct image *image, struct reader code)
{
	if (image->machine.is_arm64) {
		uint32_t word = reader_unsigned(&code, 4);

		return (word & 0xffc0001f) == 0xf9000000 ? (word >> 10 & 0xfff) * 8 : 0;
	}
	return (reader_unsigned(&code, 3) & 0xf8fffe) == 0x808948 ? reader_unsigned(&code, 4) : 0;
}

/* The setter stores its argument far into a structure only once. Returns that offset, or 0. */
static uint16_t find_store(const struct image *image, const struct go_function *setter)
{
	struct reader all = image_at(image, setter->start);
	struct reader code = reader_take(&all, MIN(setter->end - setter->start, MAX_SETTER_BYTES));

	for (; code.left; reader_skip(&code, MIN(code.left, image->machine.is_arm64 ? 4 : 1))) {
		uint32_t offset = stored_at(image, code);

		if (offset >= MIN_LABELS_OFFSET && offset <= UINT16_MAX)
			return offset;
	}
	return 0;
}

bool go_find_labels(const struct elf_file *file, uint64_t *ret_data)
{
	struct go_label_layout layout = {};
	bool has_slices = false, has_old_maps = false;
	struct go_function function;
	struct pclntab table;
	struct image image;

	if (!image_init(&image, file->elf) || !pclntab_init(&table, &image))
		return false;
	for (uint32_t i = 0; i < table.n_functions; i++) {
		if (!pclntab_function(&table, i, &function))
			continue;
		if (g_str_equal(function.name, "runtime/pprof.runtime_setProfLabel"))
			layout.g_labels = find_store(&image, &function);
		has_slices |= g_str_equal(function.name, "runtime/pprof.mergeLabelSets");
		has_old_maps |= g_str_equal(function.name, "runtime.hashGrow");
	}
	if (!layout.g_labels || (!has_slices && !has_old_maps))
		return false;
	layout.is_map = !has_slices;
	layout.m_curg = go_find_layout(&table, &image).m_curg;
	memcpy(ret_data, &layout, sizeof(layout));
	return layout.m_curg;
}
