/*
 * Interns 64-bit keys: it gives them the numbers 1, 2, 3... in the order in which they first
 * appear. Call trees are built from these. A key takes about 16 bytes, half of what a GHashTable
 * with an array beside it would.
 */
#pragma once

#include <stdint.h>

/* A zeroed struct is an empty numbering. */
struct numbering {
	uint32_t count, capacity;
	uint32_t n_slots;
	uint64_t seed; /* a secret, as a process can choose its stacks and so these keys */
	uint32_t *slots;
	uint64_t *keys; /* by number */
};

void numbering_clear(struct numbering *numbering);

/* Makes room for `count` keys in all, which saves growing step by step. */
void numbering_reserve(struct numbering *numbering, uint32_t count);

/* The slot that holds the key's number, or the free one where it belongs. */
static inline uint32_t *numbering_slot(const struct numbering *numbering, uint64_t key)
{
	unsigned __int128 product =
		(unsigned __int128)(key ^ numbering->seed) * UINT64_C(0x9e3779b97f4a7c15);
	uint32_t i = (uint64_t)(product ^ product >> 64) >> 32;

	for (;; i++) {
		uint32_t *slot = &numbering->slots[i & (numbering->n_slots - 1)];

		if (!*slot || numbering->keys[*slot] == key)
			return slot;
	}
}

/* The key's number, or 0 if it has none. */
static inline uint32_t numbering_find(const struct numbering *numbering, uint64_t key)
{
	return numbering->count ? *numbering_slot(numbering, key) : 0;
}

/* Numbers a key that has no number yet. */
static inline uint32_t numbering_add(struct numbering *numbering, uint64_t key)
{
	if (numbering->count == numbering->capacity)
		numbering_reserve(numbering, numbering->count + 1);
	*numbering_slot(numbering, key) = numbering->count + 1;
	numbering->keys[++numbering->count] = key;
	return numbering->count;
}

/* Packs two numbers into one key. */
static inline uint64_t pair(uint32_t first, uint32_t second)
{
	/* clang-tidy 14 can lose a cast to 64 bits, and would call a shift by 32 undefined. */
	return first * (UINT64_C(1) << 32) | second;
}

static inline uint32_t pair_first(uint64_t key)
{
	return key >> 32;
}

static inline uint32_t pair_second(uint64_t key)
{
	return (uint32_t)key;
}
