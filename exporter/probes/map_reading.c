#include "exporter/probes/map_reading.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <glib.h>

#define BATCH_BYTES (64 << 10)

int map_read(const struct map_reading *reading)
{
	uint32_t room = BATCH_BYTES / reading->value_bytes, position = 0;
	g_autofree char *keys = g_malloc_n(room, reading->key_bytes);
	g_autofree char *values = g_malloc_n(room, reading->value_bytes);
	int r;

	do {
		uint32_t n = room;

		r = (reading->emptying ? bpf_map_lookup_and_delete_batch : bpf_map_lookup_batch)(
			reading->fd, &position, &position, keys, values, &n, NULL);
		if (r < 0 && r != -ENOENT)
			return r;
		for (uint32_t i = 0; i < n; i++)
			reading->take(reading->context, keys + i * reading->key_bytes,
				      values + i * reading->value_bytes);
	} while (r == 0);
	return 0;
}
