/* Arrays of structs that begin with a uint64_t address, and are kept in its order. */
#pragma once

#include <glib.h>
#include <stdint.h>

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* For g_array_sort(), which is stable. */
static inline int sorted_compare(const void *a, const void *b)
{
	return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

/* How many elements begin at or below `address`. */
static inline size_t sorted_count_up_to(GArray *array, uint64_t address)
{
	size_t low = 0, high = array->len, stride = g_array_get_element_size(array);

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (sorted_compare(array->data + middle * stride, &address) <= 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* The last element that begins at or below `address`, or NULL. */
static inline void *sorted_floor(GArray *array, uint64_t address)
{
	size_t count = sorted_count_up_to(array, address);

	return count ? array->data + (count - 1) * g_array_get_element_size(array) : NULL;
}
