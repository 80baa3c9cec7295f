#include "exporter/unwind/rows.h"

/* Rows index their rules in 16 bits. Code that needs a further rule is marked as unsupported. */
#define MAX_RULES 65536

/* A guide saves too little below this many row blocks. */
#define MIN_GUIDED_BLOCKS 16

G_STATIC_ASSERT(ROWS_MAX / UNWIND_BLOCK_ROWS + (UINT32_MAX >> 15) < 1 << UNWIND_SEARCH_BITS);

struct row {
	uint32_t offset;
	uint16_t rule;
} __attribute__((packed));

struct rows {
	GArray *rows;
	GPtrArray *rules;    /* the first two have their kinds as their indexes */
	GHashTable *numbers; /* of the rules */
	struct segment segment;
};

static guint rule_hash(gconstpointer rule)
{
	uint64_t words[sizeof(struct unwind_rule) / sizeof(uint64_t)], hash = 0;

	memcpy(words, rule, sizeof(words));
	for (size_t i = 0; i < G_N_ELEMENTS(words); i++)
		hash = (hash ^ hash >> 32 ^ words[i]) * UINT64_C(0x9e3779b97f4a7c15);
	return hash >> 32;
}

static gboolean rule_equal(gconstpointer a, gconstpointer b)
{
	return memcmp(a, b, sizeof(struct unwind_rule)) == 0;
}

static uint16_t number_rule(struct rows *rows, const struct unwind_rule *rule)
{
	gpointer number, copy;

	if (g_hash_table_lookup_extended(rows->numbers, rule, NULL, &number))
		return GPOINTER_TO_UINT(number);
	if (rows->rules->len == MAX_RULES)
		return UNWIND_UNSUPPORTED;
	copy = g_memdup2(rule, sizeof(*rule));
	g_hash_table_insert(rows->numbers, copy, GUINT_TO_POINTER(rows->rules->len));
	g_ptr_array_add(rows->rules, copy);
	return rows->rules->len - 1;
}

static const struct unwind_rule *rule_at(const struct rows *rows, guint number)
{
	return rows->rules->pdata[number];
}

struct rows *rows_new(void)
{
	struct rows *rows = g_new0(struct rows, 1);

	rows->rows = g_array_new(false, false, sizeof(struct row));
	rows->rules = g_ptr_array_new_with_free_func(g_free);
	rows->numbers = g_hash_table_new(rule_hash, rule_equal);
	number_rule(rows, &(struct unwind_rule){ .kind = UNWIND_NO_RULE });
	number_rule(rows, &(struct unwind_rule){ .kind = UNWIND_UNSUPPORTED });
	return rows;
}

void rows_free(struct rows *rows)
{
	if (!rows)
		return;
	g_array_unref(rows->rows);
	g_ptr_array_unref(rows->rules);
	g_hash_table_unref(rows->numbers);
	g_free(rows);
}

void rows_enter(struct rows *rows, const struct segment *segment)
{
	rows->segment = *segment;
}

void rows_add(struct rows *rows, uint64_t address, const struct unwind_rule *rule)
{
	const struct row *all = (const struct row *)rows->rows->data;
	uint64_t into_segment = address - rows->segment.bytes.address;
	uint64_t offset = rows->segment.offset + into_segment;
	guint n = rows->rows->len;
	struct row row;

	if (into_segment > rows->segment.bytes.left || offset > UINT32_MAX || rows_overflowed(rows))
		return;
	row = (struct row){ offset, number_rule(rows, rule) };
	while (n && all[n - 1].offset >= offset)
		n--;
	/* A thread in the trampoline's system call has its PC just past the end. */
	if (n && row.rule == UNWIND_NO_RULE && offset < UINT32_MAX &&
	    rule_at(rows, all[n - 1].rule)->kind == UNWIND_SIGNAL)
		row.offset++;
	if (n < rows->rows->len)
		g_array_set_size(rows->rows, n);
	if (row.rule != (n ? all[n - 1].rule : UNWIND_NO_RULE))
		g_array_append_val(rows->rows, row);
}

void rows_add_kind(struct rows *rows, uint64_t address, enum unwind_kind kind)
{
	rows_add(rows, address, &(struct unwind_rule){ .kind = kind });
}

bool rows_overflowed(const struct rows *rows)
{
	return rows->rows->len > ROWS_MAX;
}

/* Fills a block with the rows from `first` on, and returns the first that did not fit. */
static guint pack_block(const GArray *rows, guint first, union unwind_block *block)
{
	const struct row *all = (const struct row *)rows->data;
	guint next = first;

	block->rows.base = all[first].offset;
	for (int i = 0; i < UNWIND_BLOCK_ROWS; i++) {
		bool fits = next < rows->len && all[next].offset - block->rows.base < UNWIND_NO_ROW;

		block->rows.delta[i] = fits ? all[next].offset - block->rows.base : UNWIND_NO_ROW;
		block->rows.rule[i] = fits ? all[next++].rule : 0;
	}
	return next;
}

/* Sizes the guide to about one bucket for every two row blocks. */
static void plan_guide(const GArray *rows, union unwind_block *first)
{
	const struct row *all = (const struct row *)rows->data;

	if (first->header.n_row_blocks < MIN_GUIDED_BLOCKS)
		return;

	uint32_t length = all[rows->len - 1].offset - all[0].offset;

	first->header.guide_offset = all[0].offset;
	first->header.bucket_shift = g_bit_storage(length / first->header.n_row_blocks);
	first->header.n_guide_blocks =
		(length >> first->header.bucket_shift) / UNWIND_BLOCK_BUCKETS + 1;
}

static void fill_guide(union unwind_block *blocks)
{
	union unwind_block *guide = blocks + unwind_guide_start(blocks);
	uint32_t found = 1;

	for (uint64_t index = 0; index < blocks->header.n_guide_blocks; index++) {
		for (int place = 0; place <= UNWIND_BLOCK_BUCKETS; place++) {
			uint64_t bucket = index * UNWIND_BLOCK_BUCKETS + place;
			uint64_t offset = blocks->header.guide_offset +
					  (bucket << blocks->header.bucket_shift);

			while (found < blocks->header.n_row_blocks &&
			       blocks[found + 1].rows.base <= offset)
				found++;
			guide[index].guide[place] = found;
		}
	}
}

GBytes *rows_pack(const struct rows *rows)
{
	union unwind_block first = { .guide = {} }, scratch;

	first.header.n_rules = rows->rules->len;
	for (guint next = 0; next < rows->rows->len; first.header.n_row_blocks++)
		next = pack_block(rows->rows, next, &scratch);
	plan_guide(rows->rows, &first);

	size_t n_blocks = unwind_guide_start(&first) + first.header.n_guide_blocks;
	union unwind_block *blocks = g_new0(union unwind_block, n_blocks), *block = blocks + 1;

	blocks[0] = first;
	for (guint next = 0; next < rows->rows->len; block++)
		next = pack_block(rows->rows, next, block);
	for (guint i = 0; i < rows->rules->len; i++)
		block[i / UNWIND_BLOCK_RULES].rules[i % UNWIND_BLOCK_RULES] = *rule_at(rows, i);
	fill_guide(blocks);
	return g_bytes_new_take(blocks, n_blocks * sizeof(*blocks));
}
