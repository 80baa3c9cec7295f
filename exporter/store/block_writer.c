#include "exporter/store/block_writer.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "exporter/profile/numbering.h"
#include "exporter/store/packing.h"
#include "exporter/store/rollup.h"

/* Each a little under a size at which a numbering doubles. Together they take 7.5 MB at most. */
#define MAX_NODES 360000
#define MAX_NAMED 90000

#define KNOWN_STACKS 16384

/* Pages that a commit rewrites rather than adds: the header, and the last ones of each table. */
#define REWRITTEN_PAGES 32
#define LOG_HEADER_BYTES 24
#define MAX_LOG_BYTES (1 << 20)

struct block_writer {
	struct database *database;
	int64_t pages, full_bytes;

	/*
	 * What the block holds, by id. Strings, frames and label sets are known by their 64-bit
	 * hashes alone, so that the writer keeps none of them alive.
	 */
	struct numbering strings, frames, labels;
	struct numbering nodes; /* pair(caller's node or 0, frame) */

	/* Saves walking a stack that came up lately. Indexed by the low bits of its hash. */
	struct known_stack {
		uint64_t hash;
		uint32_t node;
	} known[KNOWN_STACKS];
};

struct block_writer *block_writer_new(const char *path, int64_t full_bytes)
{
	struct block_writer *writer = g_new0(struct block_writer, 1);
	/* With no spilling, nothing reaches the disk before the commit. */
	g_autofree char *settings = g_strdup_printf(
		"PRAGMA synchronous = NORMAL; PRAGMA cache_spill = OFF; PRAGMA cache_size = -128;"
		"PRAGMA journal_size_limit = 0; PRAGMA wal_autocheckpoint = %" PRId64,
		MIN(full_bytes / 4, MAX_LOG_BYTES) / DATABASE_PAGE_BYTES);

	writer->full_bytes = full_bytes;
	writer->database = database_open(path, DATABASE_WRITE);
	database_run(writer->database, settings);
	return writer;
}

void block_writer_free(struct block_writer *writer)
{
	if (!writer)
		return;
	database_close(writer->database);
	numbering_clear(&writer->strings);
	numbering_clear(&writer->frames);
	numbering_clear(&writer->labels);
	numbering_clear(&writer->nodes);
	g_free(writer);
}

bool block_writer_is_full(const struct block_writer *writer)
{
	return writer->pages * DATABASE_PAGE_BYTES >= writer->full_bytes ||
	       writer->nodes.count >= MAX_NODES ||
	       writer->strings.count + writer->frames.count + writer->labels.count >= MAX_NAMED;
}

static uint32_t string_id(struct block_writer *writer, const char *text)
{
	uint64_t hash = text_hash(text);
	uint32_t id = numbering_find(&writer->strings, hash);

	if (id)
		return id;
	id = numbering_add(&writer->strings, hash);

	sqlite3_stmt *insert =
		database_start(writer->database, "INSERT INTO strings(id, text) VALUES (?, ?)", id);

	sqlite3_bind_text(insert, 2, text, -1, SQLITE_STATIC);
	database_step(writer->database, insert);
	return id;
}

static uint32_t frame_id(struct block_writer *writer, const struct frame *frame)
{
	uint32_t id = numbering_find(&writer->frames, frame->hash);

	if (id)
		return id;
	id = numbering_add(&writer->frames, frame->hash);

	g_autoptr(GByteArray) lines = g_byte_array_new();

	for (uint32_t i = 0; i < frame->n_lines; i++) {
		pack_number(lines, string_id(writer, frame->lines[i].function));
		pack_number(lines, string_id(writer, frame->lines[i].file));
		pack_number(lines, frame->lines[i].line);
	}

	sqlite3_stmt *insert = database_start(
		writer->database,
		"INSERT INTO frames(id, mapping, build_id, offset, lines) VALUES (?, ?, ?, ?, ?)",
		id, string_id(writer, frame->mapping), string_id(writer, frame->build_id),
		frame->offset);

	bind_bytes(insert, 5, lines);
	database_step(writer->database, insert);
	return id;
}

static uint32_t labels_id(struct block_writer *writer, const struct labels *labels)
{
	uint32_t id = numbering_find(&writer->labels, labels->hash_without_cpu);

	if (id)
		return id;
	id = numbering_add(&writer->labels, labels->hash_without_cpu);

	sqlite3_stmt *insert = database_start(
		writer->database,
		"INSERT INTO labels(id, type, cgroup, comm, thread, reason, pid)"
		" VALUES (?, ?, ?, ?, ?, ?, ?)",
		id, string_id(writer, labels->type), string_id(writer, labels->cgroup),
		string_id(writer, labels->comm), string_id(writer, labels->thread),
		string_id(writer, labels->reason), labels->pid);

	database_step(writer->database, insert);
	return id;
}

static uint32_t node_id(struct block_writer *writer, const struct stack *stack)
{
	struct known_stack *known = &writer->known[stack->hash % KNOWN_STACKS];
	uint32_t node = 0;

	if (known->node && known->hash == stack->hash)
		return known->node;
	for (uint32_t i = stack->n_frames; i > 0; i--) {
		uint64_t key = pair(node, frame_id(writer, stack->frames[i - 1]));

		node = numbering_find(&writer->nodes, key) ?: numbering_add(&writer->nodes, key);
	}
	*known = (struct known_stack){ stack->hash, node };
	return node;
}

static void write_nodes(struct block_writer *writer, uint32_t first)
{
	g_autoptr(GByteArray) data = g_byte_array_new();

	if (first > writer->nodes.count)
		return;
	for (uint32_t node = first; node <= writer->nodes.count; node++) {
		pack_number(data, node - pair_first(writer->nodes.keys[node]));
		pack_number(data, pair_second(writer->nodes.keys[node]));
	}

	sqlite3_stmt *insert = database_start(
		writer->database, "INSERT INTO nodes(last, first, data) VALUES (?, ?, ?)",
		writer->nodes.count, first);

	bind_compressed(insert, 3, data);
	database_step(writer->database, insert);
}

static void write_samples(struct block_writer *writer, const struct window *window)
{
	g_autoptr(GArray) sorted = g_array_new(false, false, sizeof(struct packed_sample));
	g_autoptr(GByteArray) types = g_byte_array_new();
	uint64_t cpu_period = 0;

	for (guint i = 0; i < window->types->len; i++) {
		const struct window_type *type =
			&g_array_index(window->types, struct window_type, i);

		pack_number(types, string_id(writer, type->name));
		pack_number(types, type->period);
		pack_number(types, type->lost);
		if (g_str_equal(type->name, TYPE_CPU))
			cpu_period = type->period;
	}
	for (guint i = 0; i < window->samples->len; i++) {
		const struct sample *sample = &g_array_index(window->samples, struct sample, i);
		struct packed_sample packed = { labels_id(writer, sample->labels),
						node_id(writer, sample->stack), sample->labels->cpu,
						sample->count, sample->value };

		g_array_append_val(sorted, packed);
	}
	g_array_sort(sorted, packed_sample_compare);

	AUTO(sample_packer_free) struct sample_packer *packer = sample_packer_new(cpu_period);

	for (guint i = 0; i < sorted->len; i++)
		sample_packer_add(packer, &g_array_index(sorted, struct packed_sample, i));
	insert_window(writer->database, 0, window_span(window), types, packer);
}

static void write_stalls(struct block_writer *writer, const struct window *window)
{
	g_autoptr(GByteArray) data = g_byte_array_new();
	int64_t longest_ns = 0;

	if (!window->stalls->len)
		return;
	for (guint i = 0; i < window->stalls->len; i++) {
		const struct stall *stall = &g_array_index(window->stalls, struct stall, i);

		pack_number(data, (uint64_t)stall->end_ns - window->start_ns);
		pack_number(data, stall->duration_ns);
		pack_number(data, stall->tid);
		pack_number(data, stall->labels->cpu);
		pack_number(data, labels_id(writer, stall->labels));
		pack_number(data, stall->holder ? labels_id(writer, stall->holder) : 0);
		pack_number(data, node_id(writer, stall->stack));
		longest_ns = MAX(longest_ns, stall->duration_ns);
	}

	sqlite3_stmt *insert = database_start(
		writer->database,
		"INSERT INTO stalls(start_ns, end_ns, longest_ns, data) VALUES (?, ?, ?, ?)",
		window->start_ns, window->end_ns, longest_ns);

	bind_bytes(insert, 4, data);
	database_step(writer->database, insert);
}

int block_writer_stage(struct block_writer *writer, const struct window *window, int64_t *ret_bytes,
		       struct error *err)
{
	struct database *database = writer->database;
	uint32_t first_node = writer->nodes.count + 1;
	int64_t old_pages = writer->pages;
	struct stat file = {};

	database_run(database, "BEGIN IMMEDIATE");
	write_samples(writer, window);
	write_stalls(writer, window);
	write_nodes(writer, first_node);
	roll_up_after(database, window_span(window));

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
	database_run(writer->database, "COMMIT");
	return database_check(writer->database, err);
}
