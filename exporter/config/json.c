/* The configuration file: a JSON object of flags, nested at their dots or written flat. */
#include "exporter/config/layer.h"

#include <cJSON.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "exporter/base/cleanup.h"

#define MAX_FILE_BYTES (1 << 20)
#define BOM "\xef\xbb\xbf"
#define JSON_SPACE " \t\r\n"

DEFINE_AUTO(cJSON, cJSON_Delete)
struct source {
	const char *path;
	const char *text;
	GHashTable *layer;
	struct error *err;
};

static int refuse_at(const struct source *source, const char *at, const char *cause)
{
	unsigned int line = 1, column = 1;

	for (const char *c = source->text; c < at; c = g_utf8_next_char(c)) {
		line += *c == '\n';
		column = *c == '\n' ? 1 : column + 1;
	}
	return error_set(source->err, -EINVAL, "%s:%u:%u: %s", source->path, line, column, cause);
}

static const char *previous_token(const struct source *source, const char *at)
{
	while (at > source->text && strchr(JSON_SPACE, *--at))
		;
	return at;
}

/* cJSON gives only a place, which is one past the fault where it expected a key. */
static int refuse_syntax(const struct source *source, const char *at)
{
	if (at > source->text && !strchr(JSON_SPACE ":,[{", at[-1]) &&
	    strchr(",{", *previous_token(source, at - 1)))
		at--;

	if (!*at)
		return refuse_at(source, at, "malformed JSON: the file ends too early");
	if (*at == '/' || *at == '#')
		return refuse_at(source, at, "malformed JSON: comments are not allowed");
	if (strchr("]}", *at) && *previous_token(source, at) == ',')
		return refuse_at(source, previous_token(source, at),
				 "malformed JSON: a comma with nothing after it");

	g_autofree char *cause =
		g_strdup_printf("malformed JSON at: %.*s", (int)MIN(strcspn(at, "\r\n"), 40), at);

	return refuse_at(source, at, cause);
}

static int read_scalar(struct setting *setting, const cJSON *item, struct error *err)
{
	char number[G_ASCII_DTOSTR_BUF_SIZE];
	const char *expected;

	g_ascii_formatd(number, sizeof(number), "%.15g", item->valuedouble);
	switch (setting->flag->type) {
	case FLAG_SWITCH:
		if (cJSON_IsBool(item))
			return setting_add(setting, cJSON_IsTrue(item) ? "true" : "false", err);
		expected = "true or false, without quotes";
		break;
	case FLAG_COUNT:
		if (cJSON_IsNumber(item))
			return setting_add(setting, number, err);
		expected = "a number, without quotes";
		break;
	default:
		if (cJSON_IsString(item))
			return setting_add(setting, item->valuestring, err);
		if (cJSON_IsNumber(item) && setting->flag->takes_numbers)
			return setting_add(setting, number, err);
		expected =
			setting->flag->max_values ? "a string or an array of strings" : "a string";
	}
	if (setting->flag->type == FLAG_DURATION || setting->flag->type == FLAG_SIZE)
		return error_set(err, -EINVAL, "%s: must be a string with a unit, such as \"%s\"",
				 setting->place, setting->flag->preset);
	return error_set(err, -EINVAL, "%s: must be %s", setting->place, expected);
}

static int read_setting(struct setting *setting, const cJSON *item, struct error *err)
{
	const cJSON *element;

	if (!setting->flag->max_values || !cJSON_IsArray(item))
		return read_scalar(setting, item, err);
	if (!item->child && setting->flag->preset && !setting->flag->comma_separated)
		return error_set(err, -EINVAL, "%s: needs at least one value", setting->place);

	cJSON_ArrayForEach(element, item) {
		int r = read_scalar(setting, element, err);

		if (r < 0)
			return r;
	}
	return 0;
}

static bool is_section(const char *name)
{
	for (const struct flag *flag = flag_table; flag->name; flag++)
		if (g_str_has_prefix(flag->name, name) && flag->name[strlen(name)] == '.')
			return true;
	return false;
}

/* `section` is the name of `object`, or NULL for the root. cJSON limits the depth. */
static int read_object(const struct source *source, const cJSON *object, const char *section)
{
	const cJSON *item;

	cJSON_ArrayForEach(item, object) {
		g_autofree char *name = section ? g_strjoin(".", section, item->string, NULL) :
						  g_strdup(item->string);
		g_autofree char *place = g_strdup_printf("%s: %s", source->path, name);
		const struct flag *flag = flag_find(name, cJSON_IsBool(item));
		int r;

		if (cJSON_GetObjectItemCaseSensitive(object, item->string) != item ||
		    (!cJSON_IsObject(item) && g_hash_table_contains(source->layer, name)))
			r = error_set(source->err, -EINVAL, "%s: duplicate key", place);
		else if (flag && flag->command_line_only)
			r = error_set(source->err, -EINVAL, "%s: works only on the command line",
				      place);
		else if (flag)
			r = read_setting(layer_ensure(source->layer, name, flag, place), item,
					 source->err);
		else if (cJSON_IsObject(item) && (item->child || is_section(name)))
			r = read_object(source, item, name);
		else
			r = layer_refuse_name(place, name, "", NULL, source->err);
		if (r < 0)
			return r;
	}
	return 0;
}

static int read_text(const struct source *source, size_t size_bytes)
{
	const char *end;

	if (!g_utf8_validate_len(source->text, size_bytes, &end))
		return refuse_at(source, end, "not UTF-8 text: save the file as UTF-8");
	/* cJSON would end the string there. */
	end = strstr(source->text, "\\u0000");
	if (end)
		return refuse_at(source, end, "a string cannot hold \\u0000");

	AUTO(cJSON_Delete) cJSON *root = cJSON_ParseWithOpts(source->text, &end, false);

	if (!root)
		return refuse_syntax(source, end);
	end += strspn(end, JSON_SPACE);
	if (*end)
		return refuse_at(source, end, "malformed JSON: more text after the end");
	if (!cJSON_IsObject(root))
		return refuse_at(source, source->text, "the file must hold one JSON object");
	return read_object(source, root, NULL);
}

int layer_read_json(GHashTable *layer, const char *path, struct error *err)
{
	g_autofree char *text = g_malloc0(MAX_FILE_BYTES + 1);
	AUTO(fclose) FILE *file = fopen(path, "re");
	size_t size_bytes = file ? fread(text, 1, MAX_FILE_BYTES + 1, file) : 0;

	if (!file || ferror(file))
		return error_set(err, -EIO, "--config.file: cannot read %s: %m", path);
	if (size_bytes > MAX_FILE_BYTES)
		return error_set(err, -EFBIG, "%s: larger than the limit of 1MB", path);

	size_t skipped = g_str_has_prefix(text, BOM) ? strlen(BOM) : 0;
	struct source source = { .path = path, .text = text + skipped, .layer = layer, .err = err };

	return read_text(&source, size_bytes - skipped);
}
