/*
 * The strings of the model's objects. Each object is one allocation with its strings behind it, so
 * a constructor first measures them and then copies them. Bytes that are not UTF-8 are mended.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* 64-bit FNV-1a. Profile ids hold it, so it never changes. */
uint64_t text_hash(const char *text);

static inline uint64_t hash_mix(uint64_t hash, uint64_t value)
{
	hash = (hash ^ value) * UINT64_C(0x9e3779b97f4a7c15);
	return hash ^ hash >> 32;
}

/* Enough bytes for text_put(). For both functions, NULL counts as "". */
size_t text_size(const char *text);

/* Copies `text` to `*cursor`, moves that past it, mixes it into `*hash`, and returns the copy. */
const char *text_put(char **cursor, const char *text, uint64_t *hash);
