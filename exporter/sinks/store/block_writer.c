#include "exporter/sinks/store/block_writer.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "exporter/sinks/store/dictionary_writer.h"
#include "exporter/sinks/store/events.h"
#include "exporter/sinks/store/rollup.h"
#include "exporter/sinks/store/samples.h"
#include "exporter/sinks/store/table.h"
#include "exporter/sinks/store/traced.h"

/* Pages that a commit rewrites rather than adds: the header, and the last ones of each table. */
#define REWRITTEN_PAGES (32 + TABLE_KINDS * TABLE_ROW_BYTES / DATABASE_PAGE_BYTES)
#define LOG_HEADER_BYTES 24
#define MAX_LOG_BYTES (1 << 20)

struct block_writer {
	struct database *database;
	int64_t pages, full_bytes;
	struct dictionary_writer *dictionary;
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
	writer->dictionary = dictionary_writer_new(writer->database);
	return writer;
}

void block_writer_free(struct block_writer *writer)
{
	if (!writer)
		return;
	database_close(writer->database);
	dictionary_writer_free(writer->dictionary);
	g_free(writer);
}

bool block_writer_is_full(const struct block_writer *writer)
{
	return writer->pages * DATABASE_PAGE_BYTES >= writer->full_bytes ||
	       dictionary_writer_is_full(writer->dictionary);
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
	uint32_t highest = 0;

	for (guint i = 0; i < samples->len; i++) {
		const struct sample *sample = &g_array_index(samples, struct sample, i);
		uint32_t series = dictionary_series_id(writer->dictionary, sample);

		highest = MAX(highest, series);
		shares[i] = (struct share){ series, sample->cpu, sample->count, sample->value };
	}
	for (unsigned int shift = 0; shift < g_bit_storage(highest); shift += 16) {
		sort_by_byte(shares, spare, samples->len, shift);
		sort_by_byte(spare, shares, samples->len, shift + 8);
	}
	for (guint i = 0; i < samples->len; i++)
		sample_packer_add(packer, &shares[i]);
}

static void write_samples(struct block_writer *writer, const struct window *window)
{
	g_autoptr(GString) types = g_string_new(NULL);
	uint64_t period = 0;

	for (guint i = 0; i < window->types->len; i++) {
		const struct window_type *type =
			&g_array_index(window->types, struct window_type, i);

		varint_append(types, dictionary_string_id(writer->dictionary, type->name));
		varint_append(types, type->period);
		varint_append(types, type->lost);
		period = period ?: type->period;
	}

	AUTO(sample_packer_free) struct sample_packer *packer = sample_packer_new(period);

	pack_samples(writer, window->samples, packer);
	sample_packer_insert(packer, writer->database, 0, window_span(window), types);
}

int block_writer_stage(struct block_writer *writer, const struct window *window, int64_t *ret_bytes,
		       struct error *err)
{
	struct database *database = writer->database;
	int64_t old_pages = writer->pages;
	struct stat file = {};

	database_finish(database, database_start(database, "BEGIN IMMEDIATE"));
	write_samples(writer, window);
	traced_write(database, writer->dictionary, window);
	events_write(database, writer->dictionary, window);
	roll_up_after(database, window_span(window));
	dictionary_writer_save(writer->dictionary);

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
