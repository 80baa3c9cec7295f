#include "exporter/unwind/table.h"

#include <errno.h>

#include "exporter/unwind/cfi_rules.h"

struct builder {
	struct image image;
	struct cfi cfi;
	struct rows *rows;
};

static void add_segment(struct builder *builder, const struct segment *segment)
{
	const GArray *functions = builder->cfi.functions;
	uint64_t next = segment->bytes.address, end = next + segment->bytes.left;

	rows_enter(builder->rows, segment);
	for (guint i = 0; i < functions->len; i++) {
		const struct cfi_function *function =
			&g_array_index(functions, struct cfi_function, i);

		if (function->start < next || function->start + function->size > end)
			continue;
		cfi_add_rows(&builder->cfi, function, &builder->image.machine, builder->rows);
		next = function->start + function->size;
		rows_add_kind(builder->rows, next, UNWIND_NO_RULE);
	}
}

static int compare_offsets(const void *left, const void *right)
{
	const struct segment *a = left, *b = right;

	return (a->offset > b->offset) - (a->offset < b->offset);
}

int unwind_table_build(Elf *elf, GBytes **ret, struct error *err)
{
	AUTO(rows_free) struct rows *rows = rows_new();
	struct builder builder = { .rows = rows };
	struct image *image = &builder.image;

	if (image_init(image, elf)) {
		qsort(image->segments, image->n_segments, sizeof(struct segment), compare_offsets);
		cfi_init(&builder.cfi, image);
		for (size_t i = 0; i < image->n_segments; i++)
			if (image->segments[i].executable)
				add_segment(&builder, &image->segments[i]);
		cfi_clear(&builder.cfi);
	}
	if (rows_overflowed(rows))
		return error_set(err, -E2BIG, "its unwind table would have more than %d rows",
				 ROWS_MAX);
	*ret = rows_pack(rows);
	return 0;
}

GBytes *unwind_table_empty(void)
{
	AUTO(rows_free) struct rows *rows = rows_new();

	return rows_pack(rows);
}

/* `*next_offset` is the least offset that the block's first row may have, and then the next's. */
static bool rows_are_valid(const union unwind_block *block, uint32_t n_rules, uint64_t *next_offset)
{
	bool ended = false;

	for (int i = 0; i < UNWIND_BLOCK_ROWS; i++) {
		uint64_t offset = (uint64_t)block->rows.base + block->rows.delta[i];

		if (block->rows.delta[i] == UNWIND_NO_ROW) {
			ended = true;
			continue;
		}
		if (ended || offset < *next_offset || block->rows.rule[i] >= n_rules)
			return false;
		*next_offset = offset + 1;
	}
	return block->rows.delta[0] == 0;
}

bool unwind_table_is_valid(GBytes *table)
{
	size_t size;
	const union unwind_block *blocks = g_bytes_get_data(table, &size);
	uint64_t n_row_blocks, n_rules, next_offset = 0;

	if (size < sizeof(*blocks))
		return false;
	n_row_blocks = blocks->header.n_row_blocks;
	n_rules = blocks->header.n_rules;
	if (n_row_blocks >= 1 << UNWIND_SEARCH_BITS ||
	    size != sizeof(*blocks) * (1 + n_row_blocks +
				       (n_rules + UNWIND_BLOCK_RULES - 1) / UNWIND_BLOCK_RULES))
		return false;
	for (uint64_t i = 1; i <= n_row_blocks; i++)
		if (!rows_are_valid(&blocks[i], n_rules, &next_offset))
			return false;
	return true;
}
