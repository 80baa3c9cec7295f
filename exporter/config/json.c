/* The configuration file: a JSON object of flags, nested at their dots or written flat. */
#include "exporter/config/layer.h"

#include <cJSON.h>
#include <errno.h>
#include <string.h>

#include "exporter/base/cleanup.h"

#define BOM "\xef\xbb\xbf"
#define JSON_SPACE " \t\r\n"

DEFINE_AUTO(cJSON, cJSON_Delete)

struct document {
	const char *path;
	const char *text;
	const struct layer_reader *reader;
	struct error *err;
};

static int refuse_at(const struct document *document, const char *at, const char *cause)
{
	unsigned int line = 1, column = 1;

	for (const char *c = document->text; c < at; c = g_utf8_next_char(c)) {
		line += *c == '\n';
		column = *c == '\n' ? 1 : column + 1;
	}
	return error_set(document->err, -EINVAL, "%s:%u:%u: %s", document->path, line, column,
			 cause);
}

static const char *previous_token(const struct document *document, const char *at)
{
	while (at > document->text && strchr(JSON_SPACE, *--at))
		;
	return at;
}

/* cJSON gives only a position. Where it expected a key, that is one byte past the fault. */
static int refuse_syntax(const struct document *document, const char *at)
{
	if (at > document->text && !strchr(JSON_SPACE ":,[{", at[-1]) &&
	    strchr(",{", *previous_token(document, at - 1)))
		at--;

	if (!*at)
		return refuse_at(document, at, "malformed JSON: the file ends too early");
	if (*at == '/' || *at == '#')
		return refuse_at(document, at, "malformed JSON: comments are not allowed");
	if (strchr("]}", *at) && *previous_token(document, at) == ',')
		return refuse_at(document, previous_token(document, at),
				 "malformed JSON: a comma with nothing after it");

	g_autofree char *cause =
		g_strdup_printf("malformed JSON at: %.*s", (int)MIN(strcspn(at, "\r\n"), 40), at);

	return refuse_at(document, at, cause);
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
				 setting->place, setting->flag->default_value);
	return error_set(err, -EINVAL, "%s: must be %s", setting->place, expected);
}

static int read_setting(struct setting *setting, const cJSON *item, struct error *err)
{
	const cJSON *element;

	if (!setting->flag->max_values || !cJSON_IsArray(item))
		return read_scalar(setting, item, err);
	if (!item->child && setting->flag->default_value && !setting->flag->comma_separated)
		return error_set(err, -EINVAL, "%s: needs at least one value", setting->place);

	cJSON_ArrayForEach(element, item) {
		int r = read_scalar(setting, element, err);

		if (r < 0)
			return r;
	}
	return 0;
}

/* Whether `item` holds further keys. A switch's name can also be a section's. */
static bool is_section(const GPtrArray *flags, const char *name, const cJSON *item)
{
	if (!cJSON_IsObject(item))
		return false;

	for (guint i = 0; i < flags->len; i++) {
		const struct flag *flag = flags->pdata[i];

		if (g_str_has_prefix(flag->name, name) && flag->name[strlen(name)] == '.')
			return true;
	}

	const struct flag *flag = flag_find(flags, name);

	return item->child && (!flag || flag->type == FLAG_SWITCH);
}

static int read_key(const struct document *document, const char *name, const cJSON *item)
{
	const struct layer_reader *reader = document->reader;
	g_autofree char *place = g_strdup_printf("%s: %s", document->path, name);
	const struct flag *flag = flag_find(reader->flags, name);

	if (!flag && reader->skip && reader->skip(name, cJSON_IsBool(item) || cJSON_IsObject(item)))
		return 0;
	if (!flag)
		return layer_refuse_name(reader, place, name, "", document->err);
	if (g_hash_table_contains(reader->layer, name))
		return error_set(document->err, -EINVAL, "%s: duplicate key", place);
	if (flag->command_line_only)
		return error_set(document->err, -EINVAL, "%s: works only on the command line",
				 place);
	return read_setting(layer_ensure(reader->layer, flag, place), item, document->err);
}

/* `section` is the name of `object`, or NULL for the root. cJSON limits the depth. */
static int read_object(const struct document *document, const cJSON *object, const char *section)
{
	const cJSON *item;

	cJSON_ArrayForEach(item, object) {
		g_autofree char *name = section ? g_strjoin(".", section, item->string, NULL) :
						  g_strdup(item->string);

		if (cJSON_GetObjectItemCaseSensitive(object, item->string) != item)
			return error_set(document->err, -EINVAL, "%s: %s: duplicate key",
					 document->path, name);

		int r = is_section(document->reader->flags, name, item) ?
				read_object(document, item, name) :
				read_key(document, name, item);

		if (r < 0)
			return r;
	}
	return 0;
}

static int read_text(const struct document *document, size_t size_bytes)
{
	const char *end;

	if (!g_utf8_validate_len(document->text, size_bytes, &end))
		return refuse_at(document, end, "not UTF-8 text: save the file as UTF-8");
	/* cJSON would end the string there. */
	end = strstr(document->text, "\\u0000");
	if (end)
		return refuse_at(document, end, "a string cannot hold \\u0000");

	AUTO(cJSON_Delete) cJSON *root = cJSON_ParseWithOpts(document->text, &end, false);

	if (!root)
		return refuse_syntax(document, end);
	end += strspn(end, JSON_SPACE);
	if (*end)
		return refuse_at(document, end, "malformed JSON: more text after the end");
	if (!cJSON_IsObject(root))
		return refuse_at(document, document->text, "the file must hold one JSON object");
	return read_object(document, root, NULL);
}

int layer_read_json(const struct layer_reader *reader, const char *path, const char *text,
		    size_t size_bytes, struct error *err)
{
	size_t skipped = g_str_has_prefix(text, BOM) ? strlen(BOM) : 0;
	struct document document = {
		.path = path, .text = text + skipped, .reader = reader, .err = err
	};

	return read_text(&document, size_bytes - skipped);
}
