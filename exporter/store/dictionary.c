#include "exporter/store/dictionary.h"

struct dictionary *dictionary_new(struct database *database)
{
	struct dictionary *dictionary = g_new0(struct dictionary, 1);

	dictionary->database = database;
	for (int kind = 0; kind < TABLE_KINDS; kind++)
		table_reader_init(&dictionary->tables[kind], database, kind);
	dictionary->strings = g_new0(const char *, dictionary->tables[TABLE_STRINGS].n_ids);
	return dictionary;
}

void dictionary_free(struct dictionary *dictionary)
{
	for (int kind = 0; kind < TABLE_KINDS; kind++)
		table_reader_clear(&dictionary->tables[kind]);
	g_free(dictionary->strings);
	g_free(dictionary->frame);
	g_free(dictionary);
}

const char *dictionary_string(struct dictionary *dictionary, uint64_t id)
{
	struct table_reader *table = &dictionary->tables[TABLE_STRINGS];

	if (id < table->n_ids && dictionary->strings[id])
		return dictionary->strings[id];

	struct unpacker in = table_entry(table, id);
	const char *text = (const char *)in.at;

	if (!unpacker_done(&in) && !in.end[-1] && g_utf8_validate(text, -1, NULL))
		return dictionary->strings[id] = text;
	database_set_damaged(dictionary->database, "a string");
	return "";
}

const struct frame *dictionary_frame(struct dictionary *dictionary, uint64_t id,
				     const char *(*text)(void *context, uint64_t id), void *context)
{
	struct unpacker in = table_entry(&dictionary->tables[TABLE_FRAMES], id);
	uint64_t n_lines = unpack_number(&in);

	if (n_lines < 1 || n_lines > unpacker_left(&in)) {
		database_set_damaged(dictionary->database, "a frame");
		n_lines = 1;
	}
	if (n_lines > dictionary->max_lines) {
		dictionary->frame = g_realloc(dictionary->frame, frame_size(n_lines));
		dictionary->max_lines = n_lines;
	}

	struct frame *frame = dictionary->frame;

	frame->n_lines = n_lines;
	frame->mapping = text(context, unpack_number(&in));
	frame->build_id = text(context, unpack_number(&in));
	frame->offset = unpack_number(&in);
	for (uint32_t i = 0; i < n_lines; i++) {
		frame->lines[i].function = text(context, unpack_number(&in));
		frame->lines[i].file = text(context, unpack_number(&in));
		frame->lines[i].line = unpack_number(&in);
	}
	/* The entry can end before these. */
	for (uint32_t i = 0; i < n_lines; i++)
		frame->lines[i].start_line = unpacker_done(&in) ? 0 : unpack_number(&in);
	return frame;
}

struct labels dictionary_labels(struct dictionary *dictionary, uint64_t id)
{
	struct unpacker in = table_entry(&dictionary->tables[TABLE_LABELS], id);
	struct labels labels = {};

	labels.type = dictionary_string(dictionary, unpack_number(&in));
	labels.cgroup = dictionary_string(dictionary, unpack_number(&in));
	labels.comm = dictionary_string(dictionary, unpack_number(&in));
	labels.thread = dictionary_string(dictionary, unpack_number(&in));
	labels.reason = dictionary_string(dictionary, unpack_number(&in));
	labels.pid = unpack_number(&in);
	return labels;
}

uint64_t dictionary_node(struct dictionary *dictionary, uint64_t id)
{
	struct unpacker in = table_entry(&dictionary->tables[TABLE_NODES], id);
	uint64_t distance = unpack_number(&in), frame = unpack_number(&in);

	if (distance > 0 && distance <= id)
		return pair(id - distance, frame);
	database_set_damaged(dictionary->database, "a node");
	return 0;
}

uint64_t dictionary_series(struct dictionary *dictionary, uint64_t id)
{
	struct unpacker in = table_entry(&dictionary->tables[TABLE_SERIES], id);
	uint64_t labels = unpack_number(&in);

	return pair(labels, unpack_number(&in));
}

static const char *own_string(void *dictionary, uint64_t id)
{
	return dictionary_string(dictionary, id);
}

struct stack *dictionary_stack(struct dictionary *dictionary, uint64_t node)
{
	g_autoptr(GPtrArray) frames = g_ptr_array_new();

	do {
		uint64_t key = dictionary_node(dictionary, node);
		const struct frame *model =
			dictionary_frame(dictionary, pair_second(key), own_string, dictionary);

		g_ptr_array_add(frames, frame_new(model->mapping, model->build_id, model->offset,
						  model->lines, model->n_lines));
		node = pair_first(key);
	} while (node);
	return stack_new_take((void *)frames->pdata, frames->len);
}
