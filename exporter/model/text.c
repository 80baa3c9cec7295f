#include "exporter/model/text.h"

#include <glib.h>
#include <string.h>

uint64_t text_hash(const char *text)
{
	uint64_t hash = UINT64_C(0xcbf29ce484222325);

	for (const char *c = text; *c; c++)
		hash = (hash ^ (unsigned char)*c) * UINT64_C(0x100000001b3);
	return hash;
}

size_t text_size(const char *text)
{
	if (!text)
		return 1;
	/* Mending turns a bad byte into at most one U+FFFD. */
	return strlen(text) * (g_utf8_validate(text, -1, NULL) ? 1 : 3) + 1;
}

const char *text_put(char **cursor, const char *text, uint64_t *hash)
{
	g_autofree char *mended =
		!text || g_utf8_validate(text, -1, NULL) ? NULL : g_utf8_make_valid(text, -1);
	const char *copy = *cursor;

	*cursor = g_stpcpy(*cursor, mended ?: text ?: "") + 1;
	*hash = hash_mix(*hash, text_hash(copy));
	return copy;
}
