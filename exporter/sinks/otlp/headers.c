#include "exporter/sinks/otlp/headers.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#define MAX_FILE_BYTES (64 << 10)
#define MAX_SHOWN_CHARACTERS 200
/* Hiding a shorter word, such as a tenant's number, would garble the message for no gain. */
#define MIN_SECRET_BYTES 4

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define NAME_CHARACTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-_."

static char *unquote(char *text)
{
	size_t length = strlen(text);

	if (length < 2 || !strchr("\"'", text[0]) || text[length - 1] != text[0])
		return text;
	text[length - 1] = '\0';
	return text + 1;
}

/* Returns what is wrong with the line, or NULL. */
static const char *parse_line(char *line, GStrvBuilder *headers)
{
	static const char *const own[] = { "content-type", "content-encoding", "content-length",
					   "transfer-encoding", NULL };
	size_t length = strspn(line, NAME_CHARACTERS);
	g_autofree char *name = g_strndup(line, length), *lower = g_ascii_strdown(line, length);
	char *separator = line + length + strspn(line + length, " \t");

	if (!length || (*separator != ':' && *separator != '='))
		return "expected Name: value";
	if (g_strv_contains(own, lower))
		return "cpulens sets that header itself";

	/* NAME=VALUE is as in OTEL_EXPORTER_OTLP_HEADERS, whose values are percent-encoded. */
	const char *given = unquote(g_strstrip(separator + 1));
	g_autofree char *value =
		*separator == '=' ? g_uri_unescape_string(given, NULL) : g_strdup(given);

	if (*separator == '=' && strchr(given, ','))
		return "give each header a line of its own, as Name: value";
	for (const char *c = value; c && *c; c++)
		if (!g_ascii_isprint(*c))
			return "the value has a character that a header cannot hold";
	if (!value || !value[0])
		return "the value is empty, or has a bad % escape";

	g_autofree char *header = g_strconcat(name, ": ", value, NULL);

	g_strv_builder_add(headers, header);
	return NULL;
}

int otlp_headers_parse(const char *text, size_t size_bytes, GStrv *ret, struct error *err)
{
	g_autoptr(GStrvBuilder) headers = g_strv_builder_new();
	g_autofree char *copy = g_strndup(text, size_bytes);
	size_t skipped = g_str_has_prefix(copy, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
	g_auto(GStrv) lines = g_strsplit(copy + skipped, "\n", -1);

	if (strlen(copy) != size_bytes)
		return error_set(err, -EINVAL, "it has a zero byte: save it as UTF-8");
	for (int i = 0; lines[i]; i++) {
		char *line = g_strstrip(lines[i]);
		const char *problem = line[0] && line[0] != '#' ? parse_line(line, headers) : NULL;

		if (problem)
			return error_set(err, -EINVAL, "line %d: %s", i + 1, problem);
	}
	*ret = g_strv_builder_end(headers);
	return 0;
}

int otlp_headers_read(const char *path, GStrv *ret, struct error *err)
{
	g_autoptr(GError) error = NULL;
	g_autofree char *text = NULL;
	struct error cause;
	struct stat file;
	gsize size_bytes;

	if (!path[0])
		return otlp_headers_parse("", 0, ret, err);
	/* The value is not quoted yet, since it may be a header that was given in place of a file.
	 */
	if (stat(path, &file) < 0)
		return error_set(err, -EINVAL, "--export.otlp.headers-file: %m");
	if (!S_ISREG(file.st_mode) || file.st_size > MAX_FILE_BYTES)
		return error_set(err, -EINVAL, "%s is not a regular file of at most 64 KB", path);
	if (!g_file_get_contents(path, &text, &size_bytes, &error))
		return error_set(err, -EINVAL, "%s", error->message);
	if (otlp_headers_parse(text, size_bytes, ret, &cause) < 0)
		return error_set(err, -EINVAL, "%s: %s", path, cause.message);
	return 0;
}

char *otlp_headers_redact(char *const *headers, const char *text, size_t size_bytes)
{
	g_autofree char *valid = g_utf8_make_valid(text, size_bytes);
	g_autoptr(GString) shown = g_string_new(valid);

	for (; *headers; headers++) {
		g_auto(GStrv) words = g_strsplit_set(strchr(*headers, ':'), " :=,;", -1);

		for (char **word = words; *word; word++)
			if (strlen(*word) >= MIN_SECRET_BYTES)
				g_string_replace(shown, *word, "***", 0);
	}
	for (char *c = shown->str; *c; c++)
		if (g_ascii_iscntrl(*c))
			*c = ' ';
	return g_strstrip(g_utf8_substring(
		shown->str, 0, MIN(g_utf8_strlen(shown->str, -1), MAX_SHOWN_CHARACTERS)));
}
