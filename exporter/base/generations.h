/*
 * A cache with integer keys and two generations. It evicts in bulk all that has not been used for a
 * whole generation.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct generations {
	GHashTable *recent, *older;
};

/* For 64-bit keys held in pointers. GLib's own hash sees only their low halves. */
guint wide_key_hash(gconstpointer key);

struct generations generations_new(GDestroyNotify free_value);
void generations_clear(struct generations *cache);

/* Returns NULL if the key is absent. An entry that is found moves to the recent generation. */
void *generations_find(struct generations *cache, uint64_t key);
/* Takes over `value`, and returns it. */
void *generations_add(struct generations *cache, uint64_t key, void *value);

/* Drops the entries for which `unwanted` returns true. */
void generations_prune(struct generations *cache, GHRFunc unwanted, void *context);

/* If the recent generation has `size` entries, drops the older one and returns true. */
bool generations_turn(struct generations *cache, unsigned int size);
