#include "exporter/cgroups/label.h"

#include <glib.h>
#include <inttypes.h>
#include <string.h>

#define MARK "\xef\xbf\xbd" /* U+FFFD */
#define MARK_BYTES (sizeof(MARK) - 1)

/* The byte that an escape at the start of `text` stands for, or 0 if there is none. */
static int escaped_byte(const char *text)
{
	if (strncmp(text, MARK, MARK_BYTES) != 0)
		return 0;

	const char *digits = text + MARK_BYTES;

	if (!digits[0] || !strchr("89ABCDEF", digits[0]) || !digits[1] ||
	    !strchr("0123456789ABCDEF", digits[1]))
		return 0;
	return g_ascii_xdigit_value(digits[0]) << 4 | g_ascii_xdigit_value(digits[1]);
}

static char *escape(const char *path)
{
	if (g_utf8_validate(path, -1, NULL) && !strstr(path, MARK))
		return g_strdup(path);

	GString *label = g_string_new(NULL);

	while (*path) {
		/* Once a mark's first byte is escaped, the other two are not UTF-8 either. */
		if ((int32_t)g_utf8_get_char_validated(path, -1) < 0 || escaped_byte(path)) {
			g_string_append_printf(label, MARK "%02X", (unsigned char)*path++);
			continue;
		}

		const char *next = g_utf8_next_char(path);

		g_string_append_len(label, path, next - path);
		path = next;
	}
	return g_string_free(label, FALSE);
}

/* The length of the outer names that lie within both limits, which is all of most paths. */
static size_t whole_length(const char *path)
{
	size_t length = 0;

	for (int level = 1; path[length] && level < CGROUP_CUT_LEVELS; level++) {
		size_t end = strchrnul(path + length + 1, '/') - path;

		if (end >= CGROUP_CUT_BYTES)
			break;
		length = end;
	}
	return length;
}

char *cgroup_label(const char *path, uint64_t id)
{
	size_t length = whole_length(path);

	if (!path[length])
		return escape(path);

	g_autofree char *cut = g_strdup_printf("%.*s/[cgroup %" PRIu64 "]", (int)length, path, id);

	return escape(cut);
}

char *cgroup_label_from_text(const char *text)
{
	return g_utf8_validate(text, -1, NULL) ? g_strdup(text) : escape(text);
}

char *cgroup_label_to_path(const char *label)
{
	GString *path = g_string_new(NULL);

	while (*label) {
		int byte = escaped_byte(label);

		g_string_append_c(path, byte ?: *label);
		label += byte ? MARK_BYTES + 2 : 1;
	}
	return g_string_free(path, FALSE);
}
