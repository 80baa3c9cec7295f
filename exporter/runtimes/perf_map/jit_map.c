#include "exporter/runtimes/perf_map/jit_map.h"

#include <isa-l/crc.h>

#define MAX_SYMBOL_BYTES 2048

/* We take a file to have only grown if this much before its old end is unchanged. */
#define CHECKED_BYTES (1 << 20)

/* From the jitdump specification, in the kernel's tools/perf/Documentation. */
#define JITDUMP_MAGIC 0x4a695444
#define JITDUMP_LOAD 0
#define JITDUMP_MOVE 1

struct jitdump_header {
	uint32_t magic, version, size_bytes;
};

struct jitdump_record {
	uint32_t kind, size_bytes;
	uint64_t time;
	uint32_t pid, tid;
	uint64_t start;
	union {
		struct {
			uint64_t address, size_bytes, index; /* and then the symbol */
		} load;
		struct {
			uint64_t from, to, size_bytes;
		} move;
	};
};

struct entry {
	uint64_t start, end;
	uint32_t symbol_at, symbol_bytes; /* in the file */
};

struct jit_map {
	GTree *entries; /* by start, and none overlaps another */
	size_t read_bytes;
	uint32_t checksum;
};

static gint entry_compare(gconstpointer a, gconstpointer b, gpointer data G_GNUC_UNUSED)
{
	const struct entry *x = a, *y = b;

	return (x->start >= y->end) - (x->end <= y->start);
}

struct jit_map *jit_map_new(void)
{
	struct jit_map *map = g_new0(struct jit_map, 1);

	map->entries = g_tree_new_full(entry_compare, NULL, g_free, NULL);
	return map;
}

void jit_map_free(struct jit_map *map)
{
	if (!map)
		return;
	g_tree_unref(map->entries);
	g_free(map);
}

static const struct entry *entry_at(const struct jit_map *map, uint64_t address)
{
	return g_tree_lookup(map->entries, &(struct entry){ .start = address, .end = address + 1 });
}

static void add(struct jit_map *map, uint64_t start, uint64_t size_bytes, size_t symbol_at,
		size_t symbol_bytes)
{
	struct entry model = { start, start + size_bytes, symbol_at,
			       MIN(symbol_bytes, MAX_SYMBOL_BYTES) };

	if (model.end <= model.start)
		return;
	while (g_tree_remove(map->entries, &model))
		;

	struct entry *entry = g_memdup2(&model, sizeof(model));

	g_tree_insert(map->entries, entry, entry);
}

/* The next two functions return the size of the entry that they read, or 0 if it is incomplete. */

/* `START SIZE symbol`, with the numbers in hex. */
static size_t read_line(struct jit_map *map, const char *file, size_t at, size_t left_bytes)
{
	const char *line = file + at, *end = memchr(line, '\n', left_bytes);
	char numbers[64] = "", *size, *symbol;

	if (!end)
		return 0;
	memcpy(numbers, line, MIN((size_t)(end - line), sizeof(numbers) - 1));

	uint64_t start = g_ascii_strtoull(numbers, &size, 16);
	uint64_t size_bytes = g_ascii_strtoull(size, &symbol, 16);
	size_t skipped = symbol - numbers + strspn(symbol, " \t");

	if (g_ascii_isspace(*size) && g_ascii_isspace(*symbol))
		add(map, start, size_bytes, at + skipped, end - line - skipped);
	return end - line + 1;
}

static size_t read_record(struct jit_map *map, const char *file, size_t at, size_t left_bytes)
{
	struct jitdump_record record = {};

	memcpy(&record, file + at, MIN(left_bytes, sizeof(record)));
	if (record.size_bytes > left_bytes || record.size_bytes < offsetof(typeof(record), pid))
		return 0;
	if (record.size_bytes < sizeof(record))
		return record.size_bytes;

	const struct entry *moved =
		record.kind == JITDUMP_MOVE ? entry_at(map, record.move.from) : NULL;

	if (moved) {
		struct entry old = *moved;

		g_tree_remove(map->entries, &old);
		add(map, record.move.to, record.move.size_bytes, old.symbol_at, old.symbol_bytes);
	} else if (record.kind == JITDUMP_LOAD) {
		add(map, record.load.address, record.load.size_bytes, at + sizeof(record),
		    record.size_bytes - sizeof(record));
	}
	return record.size_bytes;
}

static uint32_t checksum(const char *file, size_t end)
{
	size_t size_bytes = MIN(end, CHECKED_BYTES);

	return crc32_gzip_refl(0, (const uint8_t *)file + end - size_bytes, size_bytes);
}

bool jit_map_is_prefix_of(const struct jit_map *map, const char *file, size_t size_bytes)
{
	return map->read_bytes <= size_bytes && checksum(file, map->read_bytes) == map->checksum;
}

bool jit_map_update(struct jit_map *map, const char *file, size_t size_bytes)
{
	struct jitdump_header header = {};
	size_t at = map->read_bytes;

	memcpy(&header, file, MIN(size_bytes, sizeof(header)));
	for (size_t n = 1; n && at < size_bytes && g_tree_nnodes(map->entries) <= JIT_MAX_ENTRIES;
	     at += n) {
		if (header.magic != JITDUMP_MAGIC)
			n = read_line(map, file, at, size_bytes - at);
		else if (at > 0)
			n = read_record(map, file, at, size_bytes - at);
		else
			n = size_bytes >= MAX(header.size_bytes, sizeof(header)) ?
				    header.size_bytes :
				    0;
	}

	map->read_bytes = at;
	map->checksum = checksum(file, at);
	return g_tree_nnodes(map->entries) <= JIT_MAX_ENTRIES;
}

char *jit_map_find(const struct jit_map *map, const char *file, uint64_t address)
{
	const struct entry *entry = entry_at(map, address);

	return entry ? g_strchomp(g_strndup(file + entry->symbol_at, entry->symbol_bytes)) : NULL;
}
