#include "exporter/store/packing.h"

/* These columns have few repeats, and a short one costs more than its bytes would. */
#define COMPRESSION_LEVEL 1
#define MIN_REPEAT_BYTES 7

#define MAX_BLOB_BYTES (64 << 20)

void pack_number(GByteArray *out, uint64_t number)
{
	uint8_t bytes[10];
	guint length = 0;

	for (; number >= 0x80; number >>= 7)
		bytes[length++] = number | 0x80;
	bytes[length++] = number;
	g_byte_array_append(out, bytes, length);
}

void bind_bytes(sqlite3_stmt *statement, int parameter, const GByteArray *bytes)
{
	sqlite3_bind_blob(statement, parameter, bytes->data, bytes->len, SQLITE_STATIC);
}

void bind_compressed(sqlite3_stmt *statement, int parameter, const GByteArray *bytes)
{
	ZSTD_CCtx *context = ZSTD_createCCtx();
	size_t size = ZSTD_compressBound(bytes->len);
	void *blob = g_malloc(size);

	ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, COMPRESSION_LEVEL);
	ZSTD_CCtx_setParameter(context, ZSTD_c_minMatch, MIN_REPEAT_BYTES);
	ZSTD_CCtx_setParameter(context, ZSTD_c_checksumFlag, true);
	size = ZSTD_compress2(context, blob, size, bytes->data, bytes->len);
	if (ZSTD_isError(size))
		g_error("zstd: %s", ZSTD_getErrorName(size));
	ZSTD_freeCCtx(context);
	sqlite3_bind_blob(statement, parameter, blob, size, g_free);
}

struct unpacker unpack_column(sqlite3_stmt *statement, int column)
{
	const uint8_t *blob = sqlite3_column_blob(statement, column);

	if (!blob)
		return (struct unpacker){};
	return (struct unpacker){ blob, blob + sqlite3_column_bytes(statement, column), NULL };
}

struct unpacker unpack_compressed(struct database *database, sqlite3_stmt *statement, int column)
{
	struct unpacker in = unpack_column(statement, column);
	unsigned long long size = ZSTD_getFrameContentSize(in.at, in.end - in.at);
	uint8_t *bytes = size <= MAX_BLOB_BYTES ? g_malloc(size + 1) : NULL;

	database->decompressor = database->decompressor ?: ZSTD_createDCtx();
	if (bytes &&
	    ZSTD_decompressDCtx(database->decompressor, bytes, size, in.at, in.end - in.at) == size)
		return (struct unpacker){ bytes, bytes + size, bytes };
	database_set_damaged(database, "a compressed blob");
	return (struct unpacker){ .owned = bytes };
}

struct sample_packer *sample_packer_new(uint64_t period)
{
	struct sample_packer *packer = g_new0(struct sample_packer, 1);

	for (int i = 0; i < SAMPLE_COLUMNS; i++)
		packer->columns[i] = g_byte_array_new();
	packer->period = period;
	pack_number(packer->columns[COLUMN_AMOUNTS], period);
	return packer;
}

void sample_packer_free(struct sample_packer *packer)
{
	for (int i = 0; i < SAMPLE_COLUMNS; i++)
		g_byte_array_unref(packer->columns[i]);
	g_free(packer);
}

/* Each of the three is a step from the last sample's, or from 0 if one before it has moved. */
void sample_packer_add(struct sample_packer *packer, const struct packed_sample *sample)
{
	struct packed_sample *last = &packer->last;

	if (sample->labels != last->labels)
		last->node = last->cpu = 0;
	if (sample->node != last->node)
		last->cpu = 0;
	pack_number(packer->columns[COLUMN_LABELS], sample->labels - last->labels);
	pack_number(packer->columns[COLUMN_NODES], sample->node - last->node);
	pack_number(packer->columns[COLUMN_CPUS], sample->cpu - last->cpu);
	pack_number(packer->columns[COLUMN_COUNTS], sample->count);
	pack_number(packer->columns[COLUMN_AMOUNTS],
		    sample->value == sample->count * packer->period ? 0 : sample->value + 1);
	*last = *sample;
}

struct sample_cursor sample_cursor_open(struct database *database, sqlite3_stmt *statement,
					int first_column)
{
	struct sample_cursor cursor = {};

	for (int i = 0; i < SAMPLE_COLUMNS; i++)
		cursor.columns[i] = unpack_compressed(database, statement, first_column + i);
	cursor.period = unpack_number(&cursor.columns[COLUMN_AMOUNTS]);
	return cursor;
}

void sample_cursor_clear(struct sample_cursor *cursor)
{
	for (int i = 0; i < SAMPLE_COLUMNS; i++)
		unpacker_clear(&cursor->columns[i]);
}

bool sample_cursor_next(struct sample_cursor *cursor)
{
	struct packed_sample *sample = &cursor->sample;

	if (unpacker_done(&cursor->columns[COLUMN_NODES]))
		return false;

	uint32_t labels = unpack_number(&cursor->columns[COLUMN_LABELS]);
	uint32_t node = unpack_number(&cursor->columns[COLUMN_NODES]);
	uint32_t cpu = unpack_number(&cursor->columns[COLUMN_CPUS]);
	uint64_t amount = unpack_number(&cursor->columns[COLUMN_AMOUNTS]);

	sample->labels += labels;
	sample->node = node + (labels ? 0 : sample->node);
	sample->cpu = cpu + (labels || node ? 0 : sample->cpu);
	sample->count = unpack_number(&cursor->columns[COLUMN_COUNTS]);
	sample->value = amount ? amount - 1 : sample->count * cursor->period;
	return true;
}

void insert_window(struct database *database, int level, struct span span, const GByteArray *types,
		   const struct sample_packer *samples)
{
	sqlite3_stmt *insert = database_start(
		database,
		"INSERT INTO windows(level, start_ns, end_ns, types, labels, nodes, cpus, counts, amounts)"
		" VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
		level, span.from_ns, span.to_ns);

	bind_bytes(insert, 4, types);
	for (int i = 0; i < SAMPLE_COLUMNS; i++)
		bind_compressed(insert, 5 + i, samples->columns[i]);
	database_step(database, insert);
	if (insert)
		sqlite3_clear_bindings(insert);
}
