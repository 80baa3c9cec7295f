/*
 * Numbers 64-bit keys 1, 2, 3... in the order of their first appearance. Trees of stacks are made
 * of these. A key takes 16 bytes or so, half of what a GHashTable and an array beside it would.
 */
#pragma once

#include <stdint.h>

/* All zeroes is an empty one. */
struct numbering {
	uint32_t count;
	uint32_t n_slots;
	uint32_t *slots;
	uint64_t *keys; /* by number */
};

void numbering_clear(struct numbering *numbering);

/* Makes room for `count` keys in all, which saves growing step by step. */
void numbering_reserve(struct numbering *numbering, uint32_t count);

/* The key's number, or 0 if it has none. */
uint32_t numbering_find(const struct numbering *numbering, uint64_t key);
/* Numbers a key that has no number yet. */
uint32_t numbering_add(struct numbering *numbering, uint64_t key);

/* Two numbers as one key. */
static inline uint64_t pair(uint32_t first, uint32_t second)
{
	return (uint64_t)first << 32 | second;
}

static inline uint32_t pair_first(uint64_t key)
{
	return key >> 32;
}

static inline uint32_t pair_second(uint64_t key)
{
	return (uint32_t)key;
}
