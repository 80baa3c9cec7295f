/*
 * Hashes for tables whose keys a profiled process chooses, such as the names of its functions. They
 * are keyed with a secret that is drawn at the start, so nobody can make keys pile up in one slot.
 * They differ from run to run, and must never be stored or stand in for their content.
 */
#pragma once

#include <glib.h>
#include <stdint.h>

/* SipHash-1-3. */
uint64_t hash_with_key(const uint64_t key[2], const void *data, size_t size_bytes);

uint64_t hash_bytes(const void *data, size_t size_bytes);
uint64_t hash_text(const char *text);

/* In place of g_str_hash(). */
guint hash_table_text(gconstpointer text);
