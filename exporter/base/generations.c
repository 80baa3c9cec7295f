#include "exporter/base/generations.h"

guint wide_key_hash(gconstpointer key)
{
	return GPOINTER_TO_SIZE(key) * 0x9e3779b97f4a7c15ULL >> 32;
}

struct generations generations_new(GDestroyNotify free_value)
{
	return (struct generations){ g_hash_table_new_full(wide_key_hash, NULL, NULL, free_value),
				     g_hash_table_new_full(wide_key_hash, NULL, NULL, free_value) };
}

void generations_clear(struct generations *cache)
{
	g_hash_table_unref(cache->recent);
	g_hash_table_unref(cache->older);
}

void *generations_find(struct generations *cache, uint64_t key)
{
	gpointer value = g_hash_table_lookup(cache->recent, GSIZE_TO_POINTER(key));

	if (!value &&
	    g_hash_table_steal_extended(cache->older, GSIZE_TO_POINTER(key), NULL, &value))
		generations_add(cache, key, value);
	return value;
}

void *generations_add(struct generations *cache, uint64_t key, void *value)
{
	g_hash_table_insert(cache->recent, GSIZE_TO_POINTER(key), value);
	return value;
}

void generations_prune(struct generations *cache, GHRFunc unwanted, void *context)
{
	g_hash_table_foreach_remove(cache->recent, unwanted, context);
	g_hash_table_foreach_remove(cache->older, unwanted, context);
}

bool generations_turn(struct generations *cache, unsigned int size)
{
	if (g_hash_table_size(cache->recent) < size)
		return false;
	g_hash_table_remove_all(cache->older);
	*cache = (struct generations){ .recent = cache->older, .older = cache->recent };
	return true;
}
