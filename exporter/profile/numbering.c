#include "exporter/profile/numbering.h"

#include <glib.h>

#define FIRST_SLOTS 64
#define MAX_SPARSE_SLOTS 65536

void numbering_clear(struct numbering *numbering)
{
	g_free(numbering->slots);
	g_free(numbering->keys);
	*numbering = (struct numbering){};
}

/* The slot that holds the key's number, or the free one where it belongs. */
static inline uint32_t *slot_of(const struct numbering *numbering, uint64_t key)
{
	uint32_t i = (key ^ key >> 29) * UINT64_C(0x9e3779b97f4a7c15) >> 32;

	for (;; i++) {
		uint32_t *slot = &numbering->slots[i & (numbering->n_slots - 1)];

		if (!*slot || numbering->keys[*slot] == key)
			return slot;
	}
}

uint32_t numbering_find(const struct numbering *numbering, uint64_t key)
{
	return numbering->count ? *slot_of(numbering, key) : 0;
}

/* A fuller table is slower to search, which is worth it only where the memory counts. */
static uint32_t capacity(const struct numbering *numbering)
{
	return numbering->n_slots / 4 * (numbering->n_slots > MAX_SPARSE_SLOTS ? 3 : 2);
}

void numbering_reserve(struct numbering *numbering, uint32_t count)
{
	if (count <= capacity(numbering))
		return;
	while (count > capacity(numbering))
		numbering->n_slots = MAX(numbering->n_slots * 2, FIRST_SLOTS);
	g_free(numbering->slots);
	numbering->slots = g_new0(uint32_t, numbering->n_slots);
	numbering->keys = g_renew(uint64_t, numbering->keys, capacity(numbering) + 1);
	for (uint32_t number = 1; number <= numbering->count; number++)
		*slot_of(numbering, numbering->keys[number]) = number;
}

uint32_t numbering_add(struct numbering *numbering, uint64_t key)
{
	if (numbering->count == capacity(numbering))
		numbering_reserve(numbering, numbering->count + 1);
	numbering->keys[++numbering->count] = key;
	*slot_of(numbering, key) = numbering->count;
	return numbering->count;
}
