#include "exporter/base/gzip.h"
#include "tests/unit/gunzip.h"
#include "tests/unit/unit.h"

#define MOST_BYTES (1 << 20)

static const uint32_t sizes[] = {
	0, 1, 300, UINT16_MAX, UINT16_MAX + 1, 2 * UINT16_MAX, MOST_BYTES
};

/* The first half cannot be compressed, and the second can. */
static uint8_t *make_data(void)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	uint8_t *data = g_malloc(MOST_BYTES);

	for (int i = 0; i < MOST_BYTES; i++)
		data[i] = i < MOST_BYTES / 2 ? g_rand_int(random) : (guint32)i % 100;
	return data;
}

/* Takes over `zipped`, and returns its size. */
static size_t check(GBytes *zipped, const uint8_t *data, size_t size_bytes)
{
	g_autoptr(GBytes) owned = zipped;
	g_autoptr(GBytes) plain = gunzip(owned, size_bytes);

	assert_int_equal(g_bytes_get_size(plain), size_bytes);
	assert_memory_equal(g_bytes_get_data(plain, NULL), data, size_bytes);
	return g_bytes_get_size(owned);
}

UNIT_TEST(compressed_or_stored_it_reads_back)
{
	g_autofree uint8_t *data = make_data();

	for (size_t i = 0; i < G_N_ELEMENTS(sizes); i++) {
		check(gzip_compress(data, sizes[i]), data, sizes[i]);
		assert_true(check(gzip_store(data, sizes[i]), data, sizes[i]) > sizes[i]);
	}
}

UNIT_TEST(pieces_make_one_stream_though_their_buffer_is_reused)
{
	g_autofree uint8_t *data = make_data(), *buffer = g_malloc(MOST_BYTES);

	for (size_t i = 1; i < G_N_ELEMENTS(sizes); i++) {
		struct gzip *gzip = gzip_new();
		uint32_t done = 0;

		for (; done + sizes[i] <= MOST_BYTES; done += sizes[i])
			gzip_add(gzip, memcpy(buffer, data + done, sizes[i]), sizes[i]);
		memset(buffer, 0, MOST_BYTES);
		assert_in_range(
			check(gzip_finish(gzip, data + done, MOST_BYTES - done), data, MOST_BYTES),
			MOST_BYTES / 2, MOST_BYTES * 0.55);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(compressed_or_stored_it_reads_back),
		cmocka_unit_test(pieces_make_one_stream_though_their_buffer_is_reused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
