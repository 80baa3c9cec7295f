#include "exporter/base/log.h"

#include <errno.h>
#include <glib.h>
#include <stdio.h>

#include "exporter/base/clock.h"

static const char *const level_names[] = { "debug", "info", "warn", "error" };
static enum log_level threshold = LOG_LEVEL_INFO;

int log_level_parse(const char *name)
{
	for (size_t level = 0; level < G_N_ELEMENTS(level_names); level++)
		if (g_str_equal(name, level_names[level]))
			return level;
	return -EINVAL;
}

void log_set_level(enum log_level level)
{
	threshold = level;
}

/* Messages quote names that any process can choose, so each must stay one line of plain text. */
static void append_quoted(GString *line, const char *message)
{
	g_autofree char *valid = g_utf8_make_valid(message, -1);

	g_string_append_c(line, '"');
	for (const char *c = valid; *c; c++) {
		if (*c == '"' || *c == '\\')
			g_string_append_printf(line, "\\%c", *c);
		else if (g_ascii_iscntrl(*c))
			g_string_append_printf(line, "\\u%04x", *c);
		else
			g_string_append_c(line, *c);
	}
	g_string_append_c(line, '"');
}

void log_at(enum log_level level, const char *format, ...)
{
	va_list args;

	if (level < threshold)
		return;

	va_start(args, format);
	g_autofree char *message = g_strdup_vprintf(format, args);
	va_end(args);

	g_autofree char *now = clock_format(clock_wall_ns());
	g_autoptr(GString) line = g_string_new(NULL);

	g_string_printf(line, "ts=%s level=%s msg=", now, level_names[MIN(level, LOG_LEVEL_ERROR)]);
	append_quoted(line, message);
	fprintf(stderr, "%s\n", line->str);
}

int error_set(struct error *err, int code, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(err->message, sizeof(err->message), format, args);
	va_end(args);
	return code;
}
