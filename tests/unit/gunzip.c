#include "tests/unit/gunzip.h"

#include <zlib.h>

#include "tests/unit/unit.h"

#define GZIP_ONLY 16

GBytes *gunzip(GBytes *zipped, size_t max_bytes)
{
	uint8_t *plain = g_malloc(max_bytes + 1);
	z_stream stream = {
		.next_in = (uint8_t *)g_bytes_get_data(zipped, NULL),
		.avail_in = g_bytes_get_size(zipped),
		.next_out = plain,
		.avail_out = max_bytes,
	};

	assert_int_equal(inflateInit2(&stream, GZIP_ONLY + MAX_WBITS), Z_OK);
	assert_int_equal(inflate(&stream, Z_FINISH), Z_STREAM_END);
	assert_int_equal(stream.avail_in, 0);
	inflateEnd(&stream);
	return g_bytes_new_take(plain, stream.total_out);
}
