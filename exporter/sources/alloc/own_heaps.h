/* The runtimes that keep objects in heaps of their own, which no probe on an allocator sees. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* A bit for the runtime that the file at that path is, or 0. */
unsigned int own_heap_of(const char *path);
/* Appends a sentence for each of those bits. */
void own_heaps_describe(unsigned int heaps, bool sees_mappings, GString *out);
