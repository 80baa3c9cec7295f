/*
 * The files that some settings were read from, and what each held. Contents are compared rather
 * than times, since a file can be rewritten within one tick, or become readable with no write.
 */
#pragma once

#include <cpulens/collector.h>
#include <glib.h>

GHashTable *file_set_new(void);

/* Returns the contents, which belong to the set. With NULL, the set remembers the failure. */
GBytes *file_set_read(GHashTable *set, const char *path, struct error *err);

bool file_set_changed(GHashTable *set);
