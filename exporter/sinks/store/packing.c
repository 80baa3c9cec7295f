#include "exporter/sinks/store/packing.h"

/*
 * These blobs compress mostly by Huffman coding. They have few repeats, and a short match costs
 * more than its literal bytes, so the search for matches is shallow and its table small.
 */
#define COMPRESSION_LEVEL 1
#define QUICK_LEVEL (-1) /* has no Huffman coding */
#define MIN_REPEAT_BYTES 7
#define HASH_BITS 11

#define MAX_BLOB_BYTES (64 << 20)

static ZSTD_CCtx *compressor_new(void)
{
	ZSTD_CCtx *compressor = ZSTD_createCCtx();

	ZSTD_CCtx_setParameter(compressor, ZSTD_c_minMatch, MIN_REPEAT_BYTES);
	ZSTD_CCtx_setParameter(compressor, ZSTD_c_hashLog, HASH_BITS);
	ZSTD_CCtx_setParameter(compressor, ZSTD_c_checksumFlag, true);
	return compressor;
}

static void bind_at_level(struct database *database, sqlite3_stmt *statement, int parameter,
			  const GString *numbers, int level)
{
	size_t size = ZSTD_compressBound(numbers->len);
	void *blob = g_malloc(size);

	database->compressor = database->compressor ?: compressor_new();
	ZSTD_CCtx_setParameter(database->compressor, ZSTD_c_compressionLevel, level);
	size = ZSTD_compress2(database->compressor, blob, size, numbers->str, numbers->len);
	if (ZSTD_isError(size))
		g_error("zstd: %s", ZSTD_getErrorName(size));
	sqlite3_bind_blob(statement, parameter, blob, size, g_free);
}

void bind_packed(struct database *database, sqlite3_stmt *statement, int parameter,
		 const GString *numbers)
{
	bind_at_level(database, statement, parameter, numbers, COMPRESSION_LEVEL);
}

void bind_packed_quickly(struct database *database, sqlite3_stmt *statement, int parameter,
			 const GString *numbers)
{
	bind_at_level(database, statement, parameter, numbers, QUICK_LEVEL);
}

struct unpacker unpack_column(struct database *database, sqlite3_stmt *statement, int column)
{
	const void *blob = sqlite3_column_blob(statement, column);
	size_t blob_size = sqlite3_column_bytes(statement, column);
	unsigned long long size = ZSTD_getFrameContentSize(blob, blob_size);
	uint8_t *bytes = size <= MAX_BLOB_BYTES ? g_malloc(size + 1) : NULL;

	database->decompressor = database->decompressor ?: ZSTD_createDCtx();
	if (bytes &&
	    ZSTD_decompressDCtx(database->decompressor, bytes, size, blob, blob_size) == size)
		return (struct unpacker){ bytes, bytes + size, bytes };
	database_set_damaged(database, "a compressed blob");
	return (struct unpacker){ .owned = bytes };
}
