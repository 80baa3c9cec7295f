#include "exporter/runtimes/java/java_frames.h"

#include <string.h>

#define JAVA_MAPPING "[java]"

/*
 * The JVM numbers the classes that it generates, and adds an address to a hidden one. Both differ
 * between runs.
 */
static void drop_serial(GString *name)
{
	static const char *const numbered[] = { "$$Lambda$", "$Proxy", "GeneratedMethodAccessor",
						"GeneratedConstructorAccessor" };
	const char *address = g_strrstr(name->str, "+0x");

	if (address)
		g_string_truncate(name, address - name->str);

	size_t length = name->len;

	while (length && g_ascii_isdigit(name->str[length - 1]))
		length--;
	for (size_t i = 0; i < G_N_ELEMENTS(numbered); i++) {
		size_t n = strlen(numbered[i]);

		if (length >= n && memcmp(name->str + length - n, numbered[i], n) == 0) {
			g_string_truncate(name, length - (name->str[length - 1] == '$'));
			return;
		}
	}
}

/* Overloads share a name, as in C++. */
static char *function_name(const char *class, const char *method)
{
	GString *name = g_string_new(class);

	drop_serial(name);
	g_strdelimit(name->str, "/", '.');
	g_string_append_printf(name, "%s%s", name->len ? "." : "",
			       method[0] ? method : "[unknown]");
	return g_string_free(name, false);
}

/* By convention a source file is in its package's folder. */
static char *source_path(const char *class, const char *source)
{
	const char *slash = strrchr(class, '/');

	return g_strdup_printf("%.*s%s", slash && source[0] ? (int)(slash + 1 - class) : 0, class,
			       source);
}

/* Returns false at the end of the record's bytes. `texts` takes the line's strings. */
static bool take_scope(const struct java_record *record, size_t *at, GPtrArray *texts,
		       struct frame_line *ret)
{
	size_t end = MIN(record->n_bytes, sizeof(record->bytes));
	const char *parts[JAVA_TEXTS];
	struct java_scope scope;

	if (*at + sizeof(scope) > end)
		return false;
	memcpy(&scope, record->bytes + *at, sizeof(scope));
	*at += sizeof(scope);
	for (int i = 0; i < JAVA_TEXTS; i++) {
		if (*at + scope.lengths[i] > end)
			return false;
		g_ptr_array_add(texts,
				g_strndup((const char *)record->bytes + *at, scope.lengths[i]));
		parts[i] = texts->pdata[texts->len - 1];
		*at += scope.lengths[i];
	}
	*ret = (struct frame_line){ function_name(parts[JAVA_CLASS], parts[JAVA_METHOD]),
				    source_path(parts[JAVA_CLASS], parts[JAVA_SOURCE]), scope.line,
				    scope.first_line };
	g_ptr_array_add(texts, (char *)ret->function);
	g_ptr_array_add(texts, (char *)ret->file);
	return true;
}

struct frame *java_symbolize_frame(const struct record_interpreted *head)
{
	const struct java_record *record = (const struct java_record *)head;
	g_autoptr(GPtrArray) texts = g_ptr_array_new_with_free_func(g_free);
	struct frame_line lines[JAVA_MAX_SCOPES] = { { "call_stub", .file = "" } };
	uint32_t n_lines = 0;
	size_t at = 0;

	while (n_lines < MIN(record->n_scopes, JAVA_MAX_SCOPES) &&
	       take_scope(record, &at, texts, &lines[n_lines]))
		n_lines++;
	return frame_new(JAVA_KIND, JAVA_MAPPING, "", 0, lines, MAX(n_lines, 1));
}
