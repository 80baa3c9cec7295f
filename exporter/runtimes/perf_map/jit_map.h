/*
 * An index of the symbols in a perf map or a jitdump. An entry replaces all the earlier ones that
 * it overlaps. This parses the file, so only workers call it.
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

/* Returns false if the file has been rewritten, and no longer starts with what we have read. */
bool jit_map_is_prefix_of(const struct jit_map *map, const char *file, size_t size_bytes);

/* Reads what has been appended. Returns false above the limit on entries: any may then be stale. */
bool jit_map_update(struct jit_map *map, const char *file, size_t size_bytes);

/* `file` is what the last update was given. Returns the symbol, for the caller to free, or NULL. */
char *jit_map_find(const struct jit_map *map, const char *file, uint64_t address);
