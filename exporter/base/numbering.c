#include "exporter/base/numbering.h"

#include "exporter/base/hash.h"

#define FIRST_SLOTS 64
#define MAX_SPARSE_SLOTS 65536

void numbering_clear(struct numbering *numbering)
{
	g_free(numbering->slots);
	g_free(numbering->keys);
	*numbering = (struct numbering){};
}

/* A fuller table is slower to search, which is worth it only where the memory counts. */
static uint32_t capacity(const struct numbering *numbering)
{
	return numbering->n_slots / 4 * (numbering->n_slots > MAX_SPARSE_SLOTS ? 3 : 2);
}

void numbering_reserve(struct numbering *numbering, uint32_t count)
{
	if (count <= numbering->capacity)
		return;
	while (count > capacity(numbering))
		numbering->n_slots = MAX(numbering->n_slots * 2, FIRST_SLOTS);
	numbering->capacity = capacity(numbering);
	numbering->seed = hash_bytes(&numbering->n_slots, sizeof(numbering->n_slots));
	g_free(numbering->slots);
	numbering->slots = g_new0(uint32_t, numbering->n_slots);
	numbering->keys = g_renew(uint64_t, numbering->keys, numbering->capacity + 1);
	for (uint32_t number = 1; number <= numbering->count; number++)
		*numbering_slot(numbering, numbering->keys[number]) = number;
}
