#include "exporter/sinks/store/entry_index.h"

#include <stdbool.h>
#include <string.h>

void entry_index_init(struct entry_index *index)
{
	*index = (struct entry_index){ .bytes = g_byte_array_new(),
				       .ends = g_array_new(false, true, sizeof(uint32_t)) };
	g_array_set_size(index->ends, 1);
}

void entry_index_clear(struct entry_index *index)
{
	numbering_clear(&index->numbers);
	g_byte_array_unref(index->bytes);
	g_array_unref(index->ends);
}

uint32_t entry_index_number(struct entry_index *index, uint64_t hash, const void *entry,
			    size_t size_bytes)
{
	const uint32_t *ends = (void *)index->ends->data;

	for (uint32_t number; (number = numbering_find(&index->numbers, hash)); hash++)
		if (ends[number] - ends[number - 1] == size_bytes &&
		    memcmp(index->bytes->data + ends[number - 1], entry, size_bytes) == 0)
			return number;
	g_byte_array_append(index->bytes, entry, size_bytes);
	g_array_append_val(index->ends, index->bytes->len);
	return numbering_add(&index->numbers, hash);
}
