#include "exporter/store/block_writer.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "exporter/store/rollup.h"
#include "exporter/store/samples.h"
#include "exporter/store/table.h"

/* Of all tables together. The writer's index of them takes 7.5 MB at most. */
#define MAX_ENTRIES 400000

/* Pages that a commit rewrites rather than adds: the header, and the last ones of each table. */
#define REWRITTEN_PAGES (32 + TABLE_KINDS * TABLE_ROW_BYTES / DATABASE_PAGE_BYTES)
#define LOG_HEADER_BYTES 24
#define MAX_LOG_BYTES (1 << 20)

struct block_writer {
	struct database *database;
	int64_t pages, full_bytes;

	/*
	 * All but nodes are known by 64-bit hashes alone, so that the writer keeps nothing alive.
	 */
	struct table_writer tables[TABLE_KINDS];
};

struct block_writer *block_writer_new(const char *path, int64_t full_bytes)
{
	struct block_writer *writer = g_new0(struct block_writer, 1);
	/* With no spilling, nothing reaches the disk before the commit. */
	g_autofree char *settings = g_strdup_printf(
		"PRAGMA synchronous = NORMAL; PRAGMA cache_spill = OFF;"
		"PRAGMA journal_size_limit = 0; PRAGMA wal_autocheckpoint = %" PRId64,
		MIN(full_bytes / 4, MAX_LOG_BYTES) / DATABASE_PAGE_BYTES);

	writer->full_bytes = full_bytes;
	writer->database = database_open(path, DATABASE_WRITE);
	database_run(writer->database, settings);
	for (int kind = 0; kind < TABLE_KINDS; kind++)
		table_writer_init(&writer->tables[kind], writer->database, kind);
	return writer;
}

void block_writer_free(struct block_writer *writer)
{
	if (!writer)
		return;
	database_close(writer->database);
	for (int kind = 0; kind < TABLE_KINDS; kind++)
		table_writer_clear(&writer->tables[kind]);
	g_free(writer);
}

bool block_writer_is_full(const struct block_writer *writer)
{
	uint32_t entries = 0;

	for (int kind = 0; kind < TABLE_KINDS; kind++)
		entries += writer->tables[kind].ids.count;
	return writer->pages * DATABASE_PAGE_BYTES >= writer->full_bytes || entries >= MAX_ENTRIES;
}

static uint32_t string_id(struct block_writer *writer, const char *text)
{
	struct table_writer *table = &writer->tables[TABLE_STRINGS];
	uint64_t key = text_hash(text);
	uint32_t id = numbering_find(&table->ids, key);

	if (id)
		return id;
	g_string_append_len(table_begin_entry(table), text, strlen(text) + 1);
	return table_end_entry(table, key);
}

static uint32_t frame_id(struct block_writer *writer, const struct frame *frame)
{
	struct table_writer *table = &writer->tables[TABLE_FRAMES];
	uint32_t id = numbering_find(&table->ids, frame->hash);

	if (id)
		return id;

	GString *entry = table_begin_entry(table);

	varint_append(entry, frame->n_lines);
	varint_append(entry, string_id(writer, frame->mapping));
	varint_append(entry, string_id(writer, frame->build_id));
	varint_append(entry, frame->offset);
	for (uint32_t i = 0; i < frame->n_lines; i++) {
		varint_append(entry, string_id(writer, frame->lines[i].function));
		varint_append(entry, string_id(writer, frame->lines[i].file));
		varint_append(entry, frame->lines[i].line);
	}
	for (uint32_t i = 0; i < frame->n_lines; i++)
		varint_append(entry, frame->lines[i].start_line);
	return table_end_entry(table, frame->hash);
}

static uint32_t node_id(struct block_writer *writer, uint32_t caller, uint32_t frame)
{
	struct table_writer *table = &writer->tables[TABLE_NODES];
	uint32_t id = numbering_find(&table->ids, pair(caller, frame));

	if (id)
		return id;

	GString *entry = table_begin_entry(table);

	varint_append(entry, table->ids.count + 1 - caller);
	varint_append(entry, frame);
	return table_end_entry(table, pair(caller, frame));
}

static uint32_t leaf_id(struct block_writer *writer, const struct stack *stack)
{
	uint32_t node = 0;

	for (uint32_t i = stack->n_frames; i > 0; i--)
		node = node_id(writer, node, frame_id(writer, stack->frames[i - 1]));
	return node;
}

static uint32_t labels_id(struct block_writer *writer, const struct labels *labels)
{
	struct table_writer *table = &writer->tables[TABLE_LABELS];
	uint32_t id = numbering_find(&table->ids, labels->hash_without_cpu);

	if (id)
		return id;

	GString *entry = table_begin_entry(table);

	varint_append(entry, string_id(writer, labels->type));
	varint_append(entry, string_id(writer, labels->cgroup));
	varint_append(entry, string_id(writer, labels->comm));
	varint_append(entry, string_id(writer, labels->thread));
	varint_append(entry, string_id(writer, labels->reason));
	varint_append(entry, labels->pid);
	return table_end_entry(table, labels->hash_without_cpu);
}

static uint32_t series_id(struct block_writer *writer, const struct sample *sample)
{
	struct table_writer *table = &writer->tables[TABLE_SERIES];
	uint64_t key = hash_mix(sample->labels->hash_without_cpu, sample->stack->hash);
	uint32_t id = numbering_find(&table->ids, key);

	if (id)
		return id;

	GString *entry = table_begin_entry(table);

	varint_append(entry, labels_id(writer, sample->labels));
	varint_append(entry, leaf_id(writer, sample->stack));
	return table_end_entry(table, key);
}

/* One pass of a radix sort. With qsort(), sorting would be the largest cost of a write. */
static void sort_by_byte(const struct share *from, struct share *to, guint n, unsigned int shift)
{
	guint starts[UINT8_MAX + 2] = {};

	for (guint i = 0; i < n; i++)
		starts[(uint8_t)(from[i].series >> shift) + 1]++;
	for (int byte = 1; byte <= UINT8_MAX; byte++)
		starts[byte] += starts[byte - 1];
	for (guint i = 0; i < n; i++)
		to[starts[(uint8_t)(from[i].series >> shift)]++] = from[i];
}

static void pack_samples(struct block_writer *writer, const GArray *samples,
			 struct sample_packer *packer)
{
	g_autofree struct share *shares = g_new(struct share, samples->len);
	g_autofree struct share *spare = g_new(struct share, samples->len);

	for (guint i = 0; i < samples->len; i++) {
		const struct sample *sample = &g_array_index(samples, struct sample, i);

		shares[i] = (struct share){ series_id(writer, sample), sample->labels->cpu,
					    sample->count, sample->value };
	}
	for (unsigned int shift = 0; shift < g_bit_storage(writer->tables[TABLE_SERIES].ids.count);
	     shift += 16) {
		sort_by_byte(shares, spare, samples->len, shift);
		sort_by_byte(spare, shares, samples->len, shift + 8);
	}
	for (guint i = 0; i < samples->len; i++)
		sample_packer_add(packer, &shares[i]);
}

static void write_samples(struct block_writer *writer, const struct window *window)
{
	g_autoptr(GString) types = g_string_new(NULL);
	uint64_t cpu_period = 0;

	for (guint i = 0; i < window->types->len; i++) {
		const struct window_type *type =
			&g_array_index(window->types, struct window_type, i);

		varint_append(types, string_id(writer, type->name));
		varint_append(types, type->period);
		varint_append(types, type->lost);
		if (g_str_equal(type->name, TYPE_CPU))
			cpu_period = type->period;
	}

	AUTO(sample_packer_free) struct sample_packer *packer = sample_packer_new(cpu_period);

	pack_samples(writer, window->samples, packer);
	sample_packer_insert(packer, writer->database, 0, window_span(window), types);
}

static void write_stalls(struct block_writer *writer, const struct window *window)
{
	g_autoptr(GString) entries = g_string_new(NULL);
	int64_t longest_ns = 0;

	if (!window->stalls->len)
		return;
	for (guint i = 0; i < window->stalls->len; i++) {
		const struct stall *stall = &g_array_index(window->stalls, struct stall, i);
		size_t start = delimited_begin(entries);

		varint_append(entries, (uint64_t)stall->end_ns - window->start_ns);
		varint_append(entries, stall->duration_ns);
		varint_append(entries, stall->tid);
		varint_append(entries, stall->labels->cpu);
		varint_append(entries, labels_id(writer, stall->labels));
		varint_append(entries, stall->holder ? labels_id(writer, stall->holder) : 0);
		varint_append(entries, leaf_id(writer, stall->stack));
		delimited_end(entries, start);
		longest_ns = MAX(longest_ns, stall->duration_ns);
	}

	sqlite3_stmt *insert = database_start(
		writer->database,
		"INSERT INTO stalls(start_ns, end_ns, longest_ns, entries) VALUES (?, ?, ?, ?)",
		window->start_ns, window->end_ns, longest_ns);

	bind_packed(writer->database, insert, 4, entries);
	database_finish(writer->database, insert);
}

int block_writer_stage(struct block_writer *writer, const struct window *window, int64_t *ret_bytes,
		       struct error *err)
{
	struct database *database = writer->database;
	int64_t old_pages = writer->pages;
	struct stat file = {};

	database_finish(database, database_start(database, "BEGIN IMMEDIATE"));
	write_samples(writer, window);
	write_stalls(writer, window);
	roll_up_after(database, window_span(window));
	for (int kind = 0; kind < TABLE_KINDS; kind++)
		table_save(&writer->tables[kind]);

	/* The new pages go to the log, and a checkpoint may then copy all of that to the file. */
	writer->pages = database_number(database, "PRAGMA page_count");
	stat(database->path, &file);
	*ret_bytes = (writer->pages - old_pages + REWRITTEN_PAGES) *
			     (DATABASE_PAGE_BYTES + LOG_HEADER_BYTES) +
		     writer->pages * DATABASE_PAGE_BYTES - file.st_size;
	return database_check(database, err);
}

int block_writer_commit(struct block_writer *writer, struct error *err)
{
	database_finish(writer->database, database_start(writer->database, "COMMIT"));
	return database_check(writer->database, err);
}
