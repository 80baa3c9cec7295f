/*
 * What a JIT compiler has said of its code, in a perf map or a jitdump. An entry ends all the
 * earlier ones that it overlaps. This parses the file, so only workers call it.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "exporter/base/cleanup.h"

#define JIT_MAX_FILE_BYTES (256 << 20)
#define JIT_MAX_ENTRIES 1000000

struct jit_map;

struct jit_map *jit_map_new(void);
void jit_map_free(struct jit_map *map);
DEFINE_AUTO(struct jit_map, jit_map_free)

/* False if what has been read is no longer in the file, which has been written anew. */
bool jit_map_fits(const struct jit_map *map, const char *file, size_t size_bytes);

/* Reads on in a file that fits. False beyond the limit on entries, when any may be stale. */
bool jit_map_update(struct jit_map *map, const char *file, size_t size_bytes);

/* `file` is what the last update was given. Returns the symbol, for the caller to free, or NULL. */
char *jit_map_find(const struct jit_map *map, const char *file, uint64_t address);
