#include "exporter/base/gzip.h"

#include <isa-l/crc.h>
#include <isa-l/igzip_lib.h>
#include <stdbool.h>

/* Replies are compressed once and read once. Level 0 is hardly faster, and half as large again. */
#define GZIP_LEVEL 1

#define OUTPUT_STEP_BYTES (16 << 10)

struct gzip {
	struct isal_zstream stream;
	uint8_t scratch[ISAL_DEF_LVL1_SMALL] __attribute__((aligned(16)));
	GByteArray *out;
};

struct gzip *gzip_new(void)
{
	struct gzip *gzip = g_new(struct gzip, 1);

	isal_deflate_init(&gzip->stream);
	gzip->stream.level = GZIP_LEVEL;
	gzip->stream.level_buf = gzip->scratch;
	gzip->stream.level_buf_size = sizeof(gzip->scratch);
	gzip->stream.gzip_flag = IGZIP_GZIP;
	gzip->out = g_byte_array_new();
	return gzip;
}

void gzip_add(struct gzip *gzip, const void *data, uint32_t size_bytes)
{
	struct isal_zstream *stream = &gzip->stream;

	stream->next_in = (uint8_t *)data;
	stream->avail_in = size_bytes;
	do {
		g_byte_array_set_size(gzip->out, stream->total_out + OUTPUT_STEP_BYTES);
		stream->next_out = gzip->out->data + stream->total_out;
		stream->avail_out = OUTPUT_STEP_BYTES;
		if (isal_deflate(stream) != COMP_OK)
			g_error("ISA-L refuses its settings");
	} while (stream->avail_in ||
		 (stream->end_of_stream && stream->internal_state.state != ZSTATE_END));
}

GBytes *gzip_finish(struct gzip *gzip, const void *data, uint32_t size_bytes)
{
	GByteArray *out = gzip->out;

	gzip->stream.end_of_stream = true;
	gzip_add(gzip, data, size_bytes);
	g_byte_array_set_size(out, gzip->stream.total_out);
	g_free(gzip);
	return g_byte_array_free_to_bytes(out);
}

GBytes *gzip_compress(const void *data, uint32_t size_bytes)
{
	return gzip_finish(gzip_new(), data, size_bytes);
}

/* ISA-L has no level for this. The format is that of RFC 1952, and section 3.2.4 of RFC 1951. */
GBytes *gzip_store(const void *data, uint32_t size_bytes)
{
	static const uint8_t header[] = { 0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff };
	const uint32_t trailer[] = { GUINT32_TO_LE(crc32_gzip_refl(0, data, size_bytes)),
				     GUINT32_TO_LE(size_bytes) };
	GByteArray *out = g_byte_array_sized_new(size_bytes);
	const uint8_t *rest = data;

	g_byte_array_append(out, header, sizeof(header));
	do {
		uint16_t length = MIN(size_bytes, UINT16_MAX), inverse = ~length;
		const uint8_t block[] = { length == size_bytes, length, length >> 8, inverse,
					  inverse >> 8 };

		g_byte_array_append(out, block, sizeof(block));
		g_byte_array_append(out, rest, length);
		rest += length;
		size_bytes -= length;
	} while (size_bytes);
	g_byte_array_append(out, (const uint8_t *)trailer, sizeof(trailer));
	return g_byte_array_free_to_bytes(out);
}
