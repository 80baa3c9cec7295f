#include "exporter/web/document.h"

#include <errno.h>
#include <string.h>

#include "exporter/base/nearest.h"
#include "exporter/web/file_set.h"

void node_refuse(struct node node, const char *format, ...)
{
	struct document *document = node.document;
	va_list args;

	if (document->result < 0)
		return;
	va_start(args, format);
	g_autofree char *cause = g_strdup_vprintf(format, args);
	va_end(args);

	document->result = error_set(document->err, -EINVAL, "%s:%zu: %.64s%s%s", document->path,
				     node.line, node.key ?: "", node.key ? ": " : "", cause);
}

static const char *scalar_text(const yaml_node_t *value)
{
	if (value->type != YAML_SCALAR_NODE)
		return NULL;

	const char *text = (const char *)value->data.scalar.value;

	return strlen(text) == value->data.scalar.length ? text : NULL;
}

static struct node make_node(struct document *document, const char *key, const yaml_node_t *place,
			     yaml_node_t *value)
{
	const char *text = value ? scalar_text(value) : NULL;
	bool null = text && value->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
		    (g_str_equal(text, "~") || g_ascii_strcasecmp(text, "null") == 0);

	return (struct node){
		.document = document,
		.key = key,
		.line = place ? place->start_mark.line + 1 : 1,
		.value = null || (text && !*text) ? NULL : value,
	};
}

static struct node root_of(struct document *document, yaml_document_t *yaml)
{
	yaml_node_t *root = yaml_document_get_root_node(yaml);

	return make_node(document, NULL, root, root);
}

static bool load(struct document *document, yaml_parser_t *parser, yaml_document_t *ret)
{
	if (yaml_parser_load(parser, ret))
		return true;

	const char *problem = parser->problem ?: "out of memory";

	node_refuse((struct node){ .document = document, .line = parser->problem_mark.line + 1 },
		    "malformed YAML: %s%s", problem,
		    strstr(problem, "cannot start any token") ? ", such as a tab or a backquote" :
								"");
	return false;
}

struct node document_open(struct document *document)
{
	GBytes *text = file_set_read(document->files, document->path, document->err);
	yaml_document_t next;
	yaml_parser_t parser;

	if (!text || !yaml_parser_initialize(&parser)) {
		document->result = -EIO;
		return make_node(document, NULL, NULL, NULL);
	}
	yaml_parser_set_input_string(&parser, g_bytes_get_data(text, NULL) ?: "",
				     g_bytes_get_size(text));
	if (load(document, &parser, &document->yaml) && load(document, &parser, &next)) {
		if (root_of(document, &next).value)
			node_refuse(root_of(document, &next),
				    "a second document, which would be ignored");
		yaml_document_delete(&next);
	}
	yaml_parser_delete(&parser);
	return root_of(document, &document->yaml);
}

void document_close(struct document *document)
{
	yaml_document_delete(&document->yaml);
}

static size_t count_pairs(struct node node)
{
	if (!node.value || node.value->type != YAML_MAPPING_NODE)
		return 0;
	return node.value->data.mapping.pairs.top - node.value->data.mapping.pairs.start;
}

struct node node_entry(struct node node, size_t index)
{
	yaml_document_t *yaml = &node.document->yaml;

	if (node.value->type == YAML_SEQUENCE_NODE) {
		yaml_node_t *item =
			yaml_document_get_node(yaml, node.value->data.sequence.items.start[index]);

		return make_node(node.document, node.key, item, item);
	}

	yaml_node_pair_t pair = node.value->data.mapping.pairs.start[index];
	yaml_node_t *key = yaml_document_get_node(yaml, pair.key);

	return make_node(node.document, scalar_text(key) ?: "", key,
			 yaml_document_get_node(yaml, pair.value));
}

size_t node_as_mapping(struct node node, const char *const *keys)
{
	g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);

	if (node.value && strstr(scalar_text(node.value) ?: "", ":\u00a0"))
		node_refuse(node, "has a no-break space after a colon; type a plain space");
	else if (node.value && node.value->type != YAML_MAPPING_NODE)
		node_refuse(node, "must hold lines of the form key: value");
	for (size_t i = 0; i < count_pairs(node) && node.document->result == 0; i++) {
		struct node entry = node_entry(node, i);

		if (!*entry.key) {
			node_refuse(node, "has a key that is not text");
		} else if (keys && !g_strv_contains(keys, entry.key)) {
			g_autofree char *shown = g_strndup(entry.key, 64);
			g_autofree char *nearest = nearest_names(shown, keys, 1);

			node_refuse(entry, "cpulens enforces no such key here; the nearest is %s",
				    nearest);
		} else if (!g_hash_table_add(seen, (char *)entry.key)) {
			node_refuse(entry, "duplicate key");
		}
	}
	return count_pairs(node);
}

size_t node_as_list(struct node node)
{
	if (node.value && node.value->type == YAML_SEQUENCE_NODE)
		return node.value->data.sequence.items.top - node.value->data.sequence.items.start;
	if (node.value)
		node_refuse(node, "must be a list");
	return 0;
}

struct node node_get(struct node mapping, const char *key)
{
	for (size_t i = 0; i < count_pairs(mapping); i++) {
		struct node entry = node_entry(mapping, i);

		if (g_str_equal(entry.key, key))
			return entry;
	}
	return (struct node){ .document = mapping.document, .key = key, .line = mapping.line };
}

const char *node_as_text(struct node node)
{
	const char *text = node.value ? scalar_text(node.value) : NULL;

	if (node.value && !text)
		node_refuse(node, "must be one piece of text");
	return text;
}

const struct choice *node_as_choice(struct node node, const struct choice *choices)
{
	const char *name = node_as_text(node);
	g_autoptr(GString) names = g_string_new(NULL);

	for (const struct choice *choice = choices; name && choice->name; choice++) {
		if (g_ascii_strcasecmp(choice->name, name) == 0)
			return choice;
		g_string_append_printf(names, "%s%s", names->len ? ", " : "", choice->name);
	}
	if (name)
		node_refuse(node, "\"%.64s\" is not one of %s", name, names->str);
	return NULL;
}

GBytes *node_as_file(struct node node)
{
	const char *name = node_as_text(node);

	if (!name)
		return NULL;

	g_autofree char *folder = g_path_get_dirname(node.document->path);
	g_autofree char *path =
		g_path_is_absolute(name) ? g_strdup(name) : g_build_filename(folder, name, NULL);
	struct error err;
	GBytes *contents = file_set_read(node.document->files, path, &err);

	if (!contents)
		node_refuse(node, "%s", err.message);
	return contents;
}

bool node_as_switch(struct node node, bool if_absent)
{
	const char *text = node_as_text(node);

	if (!text)
		return if_absent;

	/* YAML 1.1's spellings, which other exporters take. */
	g_autofree char *word = g_ascii_strdown(text, -1);

	if (g_strv_contains((const char *[]){ "true", "yes", "y", "on", NULL }, word))
		return true;
	if (!g_strv_contains((const char *[]){ "false", "no", "n", "off", NULL }, word))
		node_refuse(node, "\"%.64s\" is not true or false", text);
	return false;
}
