#include "exporter/base/gzip.h"

#include <libdeflate.h>

/* Replies are compressed once and read once, so the fastest level is the right one. */
#define GZIP_LEVEL 1

GBytes *gzip_compress(const void *data, size_t size_bytes)
{
	struct libdeflate_compressor *compressor = libdeflate_alloc_compressor(GZIP_LEVEL);

	if (!compressor)
		g_error("out of memory");

	size_t bound = libdeflate_gzip_compress_bound(compressor, size_bytes);
	void *out = g_malloc(bound);
	size_t used = libdeflate_gzip_compress(compressor, data, size_bytes, out, bound);

	libdeflate_free_compressor(compressor);
	return g_bytes_new_take(g_realloc(out, used), used);
}
