#include "exporter/runtimes/named_frame.h"

#include <glib.h>
#include <stdint.h>

#define UNKNOWN "[unknown]"

/* Text that is not UTF-8 is taken for Latin-1, in which Perl keeps every name that fits. */
static char *read_text(const struct record_named *record, enum named_text text, const char *if_lost)
{
	size_t end = MIN(record->ends[text], NAMED_WORDS);
	size_t start = text ? MIN(record->ends[text - 1], end) : 0;
	const char *bytes = (const char *)(record->words + start), *invalid;
	size_t size_bytes = strnlen(bytes, (end - start) * sizeof(record->words[0]));

	if (record->lost >> text & 1)
		return g_strdup(if_lost);
	/* A text that was cut can end inside a character. */
	if (g_utf8_validate_len(bytes, size_bytes, &invalid) ||
	    invalid - bytes > NAMED_TEXT_BYTES - 4)
		return g_strndup(bytes, invalid - bytes);

	GString *converted = g_string_new(NULL);

	for (size_t i = 0; i < size_bytes; i++)
		g_string_append_unichar(converted, (uint8_t)bytes[i]);
	return g_string_free(converted, false);
}

char *named_frame_function(const struct record_named *record, const char *otherwise)
{
	g_autofree char *scope = read_text(record, NAMED_SCOPE, UNKNOWN);
	g_autofree char *function = read_text(record, NAMED_FUNCTION, UNKNOWN);

	if (!*function)
		return g_strdup(otherwise);
	return g_strconcat(scope, *scope ? "::" : "", function, NULL);
}

char *named_frame_file(const struct record_named *record)
{
	return read_text(record, NAMED_FILE, "");
}
