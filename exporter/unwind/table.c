#include "exporter/unwind/table.h"

#include <errno.h>

#include "exporter/unwind/cfi_rules.h"
#include "exporter/unwind/go_rules.h"
#include "exporter/unwind/infer.h"
#include "exporter/unwind/plt.h"
#include "exporter/unwind/v8.h"

#define LARGE_SECTION_BYTES (4 << 20)

struct builder {
	const struct image *image;
	struct rows *rows;
	struct cfi cfi;
	struct pclntab go;
	struct go_layout go_layout;
	struct inference *inference;
	uint64_t plt;

	/* The current section, and the address up to which it has rows. */
	struct reader code;
	uint64_t done;
	uint32_t next_cfi;
};

/* Guesses from the gap's size: checking its bytes would read all of a large program from disk. */
static bool is_likely_padding(const struct builder *builder, struct reader gap)
{
	return builder->code.left > LARGE_SECTION_BYTES && gap.left < FUNCTION_ALIGNMENT &&
	       (gap.address + gap.left) % FUNCTION_ALIGNMENT == 0;
}

/* Adds rows for the code before `end` that has no unwind information. */
static void add_gap(struct builder *builder, uint64_t end)
{
	struct reader rest = reader_at(builder->code, builder->done - builder->code.address);
	struct reader gap = reader_take(&rest, end - builder->done);

	if (end <= builder->done)
		return;
	if (gap.address == builder->plt)
		plt_add_rows(builder->rows, &builder->image->machine, gap);
	else if (is_likely_padding(builder, gap))
		rows_add_kind(builder->rows, gap.address, UNWIND_NO_RULE);
	else if (v8_is_builtins(builder->image, gap))
		rows_add_kind(builder->rows, gap.address, UNWIND_GENERATED);
	else
		inference_add_rows(builder->inference, gap);
	builder->done = end;
}

/* Adds rows for the code before `end`, from call frame information where there is any. */
static void add_described(struct builder *builder, uint64_t end)
{
	const GArray *functions = builder->cfi.functions;

	for (; builder->next_cfi < functions->len; builder->next_cfi++) {
		struct cfi_function function =
			g_array_index(functions, struct cfi_function, builder->next_cfi);

		if (function.start >= end)
			break;
		if (function.start < builder->done)
			continue;
		function.size = MIN(function.size, end - function.start);
		add_gap(builder, function.start);
		cfi_add_rows(&builder->cfi, &function, &builder->image->machine, builder->rows);
		builder->done += function.size;
	}
	add_gap(builder, end);
}

/* Go's own table comes first: its .debug_frame knows nothing of roots and of switching stacks. */
static void add_section(struct builder *builder, const struct segment *section)
{
	uint64_t end = section->bytes.address + section->bytes.left;
	struct go_function function;

	builder->code = section->bytes;
	builder->done = section->bytes.address;
	builder->next_cfi = 0;
	rows_enter(builder->rows, section);
	for (uint32_t i = 0; i < builder->go.n_functions; i++) {
		if (!pclntab_function(&builder->go, i, &function) || !function.frame_sizes ||
		    function.start < builder->done || function.start >= end)
			continue;
		function.end = MIN(function.end, end);
		add_described(builder, function.start);
		if (go_is_called_from_c(&function))
			add_gap(builder, function.end);
		else
			builder->done = go_add_rows(&builder->go, &builder->go_layout, &function,
						    builder->image, builder->rows);
	}
	add_described(builder, end);
	rows_add_kind(builder->rows, end, UNWIND_NO_RULE);
}

static void add_image(const struct image *image, struct rows *rows)
{
	AUTO(inference_free) struct inference *inference = inference_new(image, rows);
	g_autoptr(GArray) sections = image_list_code(image);
	struct builder builder = {
		.image = image,
		.rows = rows,
		.inference = inference,
		.plt = image_section(image, ".plt").address,
	};

	cfi_init(&builder.cfi, image);
	if (pclntab_init(&builder.go, image))
		builder.go_layout = go_find_layout(&builder.go, image);
	for (guint i = 0; i < sections->len; i++)
		add_section(&builder, &g_array_index(sections, struct segment, i));
	cfi_clear(&builder.cfi);
}

static GBytes *add_segments(GBytes *table, const struct image *image)
{
	size_t size_bytes, n = 0;
	union unwind_block *blocks = g_bytes_unref_to_data(table, &size_bytes);
	const struct segment *all = image->segments;

	for (size_t i = 0; i < image->n_segments && n < UNWIND_SEGMENTS; i++) {
		uint64_t distance = all[i].bytes.address - (all[0].bytes.address - all[0].offset);

		if (all[i].executable &&
		    (distance | all[i].offset | all[i].bytes.left) <= UINT32_MAX)
			blocks->header.segments[n++] =
				(struct unwind_segment){ distance, all[i].offset,
							 all[i].bytes.left };
	}
	return g_bytes_new_take(blocks, size_bytes);
}

int unwind_table_build(Elf *elf, GBytes **ret, struct error *err)
{
	AUTO(rows_free) struct rows *rows = rows_new();
	struct image image = {};

	if (image_init(&image, elf))
		add_image(&image, rows);
	if (rows_overflowed(rows))
		return error_set(err, -E2BIG, "its unwind table would have more than %d rows",
				 ROWS_MAX);
	*ret = add_segments(rows_pack(rows), &image);
	return 0;
}

GBytes *unwind_table_empty(void)
{
	AUTO(rows_free) struct rows *rows = rows_new();

	return rows_pack(rows);
}

/* `*next_offset` is the lowest offset that the next row may have, and is updated. */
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
	    size != sizeof(*blocks) * (unwind_guide_start(blocks) + blocks->header.n_guide_blocks))
		return false;
	for (uint64_t i = 1; i <= n_row_blocks; i++)
		if (!rows_are_valid(&blocks[i], n_rules, &next_offset))
			return false;
	return true;
}
