#include "exporter/runtimes/node/node_frames.h"

#include <string.h>

#include "bpf/runtimes/node_layout.h"

#define FILE_URL "file://"

struct reading {
	const struct node_record *record;
	size_t at, end; /* in words */
	GStringChunk *strings;
};

/* Returns NULL at the end of the record. */
static const struct node_piece *peek_piece(const struct reading *reading)
{
	const struct node_piece *piece = (const void *)&reading->record->words[reading->at];

	return reading->at < reading->end &&
			       piece->n_bytes <= 8 * (reading->end - reading->at - 1) ?
		       piece :
		       NULL;
}

static void skip_piece(struct reading *reading, const struct node_piece *piece)
{
	reading->at += 1 + (piece->n_bytes + 7) / 8;
}

/* A string of single bytes is in Latin-1. Half a surrogate pair becomes U+FFFD. */
static void append_piece(GString *text, const struct node_piece *piece)
{
	const uint8_t *bytes = (const uint8_t *)(piece + 1);
	size_t width = piece->is_utf16 ? 2 : 1;

	for (size_t at = 0; at + width <= piece->n_bytes; at += width) {
		gunichar c = bytes[at] | (piece->is_utf16 ? bytes[at + 1] << 8 : 0);

		if (c >> 10 == 0x36 && at + 4 <= piece->n_bytes && bytes[at + 3] >> 2 == 0x37) {
			at += 2;
			c = 0x10000 + ((c & 0x3ff) << 10 | (bytes[at + 1] & 3) << 8 | bytes[at]);
		}
		g_string_append_unichar(text, c && g_unichar_validate(c) ? c : 0xfffd);
	}
}

/* Reads up to the next scope. A text that has lost any piece is NULL. */
static void take_texts(struct reading *reading, const char *ret[NODE_SCOPE])
{
	GString *texts[NODE_SCOPE];
	bool is_lost[NODE_SCOPE] = {};

	for (int kind = 0; kind < NODE_SCOPE; kind++)
		texts[kind] = g_string_new(NULL);
	for (const struct node_piece *piece;
	     (piece = peek_piece(reading)) && piece->kind < NODE_SCOPE;
	     skip_piece(reading, piece)) {
		is_lost[piece->kind] |= piece->is_lost;
		if (!piece->is_lost)
			append_piece(texts[piece->kind], piece);
	}
	for (int kind = 0; kind < NODE_SCOPE; kind++) {
		ret[kind] = is_lost[kind] ?
				    NULL :
				    g_string_chunk_insert(reading->strings, texts[kind]->str);
		g_string_free(texts[kind], true);
	}
}

static const char *function_name(const char *const texts[NODE_SCOPE])
{
	const char *name = texts[NODE_NAME];

	if (name && !*name)
		name = texts[NODE_INFERRED_NAME];
	return !name ? "[unknown]" : *name ? name : NODE_ANONYMOUS;
}

/* An ES module is known by its URL. */
static const char *file_name(struct reading *reading, const char *name)
{
	if (!name || !g_str_has_prefix(name, FILE_URL))
		return name ?: "";

	g_autofree char *path = g_uri_unescape_string(name + strlen(FILE_URL), NULL);

	return path ? g_string_chunk_insert(reading->strings, path) : name;
}

static uint32_t find_line(const struct node_record *record, const struct node_scope *scope,
			  const struct line_finder *finder, int32_t offset)
{
	struct script_ref script = { record->pid, record->tid, scope->script, scope->script_id };
	int64_t line = offset < 0 ? 0 : finder->find(finder->context, &script, offset);

	return line ? MAX(line + scope->first_line, 0) : 0;
}

static bool take_scope(struct reading *reading, const struct line_finder *finder,
		       struct frame_line *ret)
{
	const struct node_piece *piece = peek_piece(reading);
	const struct node_scope *scope = (const struct node_scope *)piece;
	const char *texts[NODE_SCOPE];

	if (!piece || piece->kind != NODE_SCOPE ||
	    piece->n_bytes != sizeof(*scope) - sizeof(*piece))
		return false;
	skip_piece(reading, piece);
	take_texts(reading, texts);
	*ret = (struct frame_line){
		function_name(texts),
		file_name(reading, texts[NODE_FILE]),
		find_line(reading->record, scope, finder, scope->offset),
		find_line(reading->record, scope, finder, scope->start_offset),
	};
	return true;
}

struct frame *node_symbolize_frame(const struct record_interpreted *head,
				   const struct line_finder *finder)
{
	const struct node_record *record = (const struct node_record *)head;
	g_autoptr(GStringChunk) strings = g_string_chunk_new(256);
	struct reading reading = { record, 0, MIN(record->n_words, NODE_RECORD_WORDS), strings };
	struct frame_line lines[NODE_MAX_SCOPES] = { { "(regular expression)", .file = "" } };
	uint32_t n_lines = 0;

	while (n_lines < NODE_MAX_SCOPES && take_scope(&reading, finder, &lines[n_lines]))
		n_lines++;
	return frame_new(NODE_KIND, NODE_MAPPING, "", 0, lines, MAX(n_lines, 1));
}
