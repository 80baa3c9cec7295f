#include "exporter/sinks/store/dictionary.h"

struct dictionary *dictionary_new(struct database *database)
{
	struct dictionary *dictionary = g_new0(struct dictionary, 1);

	dictionary->database = database;
	for (int kind = 0; kind < TABLE_KINDS; kind++)
		table_reader_init(&dictionary->tables[kind], database, kind);
	dictionary->strings = g_new0(const char *, dictionary->tables[TABLE_STRINGS].n_ids);
	dictionary->shared_frames =
		g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)frame_unref);
	return dictionary;
}

void dictionary_free(struct dictionary *dictionary)
{
	for (int kind = 0; kind < TABLE_KINDS; kind++)
		table_reader_clear(&dictionary->tables[kind]);
	g_free(dictionary->strings);
	g_free(dictionary->frame);
	g_hash_table_unref(dictionary->shared_frames);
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

/* The first release wrote no kinds, and had only these mappings for code that is not native. */
static const char *implied_kind(const char *mapping)
{
	static const char *const kinds[][2] = {
		{ "", FRAME_KIND_MARKER }, { "[kernel.kallsyms]", FRAME_KIND_KERNEL },
		{ "[python]", "python" },  { "[jit]", "jit" },
		{ "[anon]", "jit" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++)
		if (g_strcmp0(mapping, kinds[i][0]) == 0)
			return kinds[i][1];
	return FRAME_KIND_NATIVE;
}

const struct frame *dictionary_frame(struct dictionary *dictionary, uint64_t id,
				     const struct frame_texts *texts)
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
	frame->mapping = texts->of_id(texts->context, unpack_number(&in));
	frame->build_id = texts->of_id(texts->context, unpack_number(&in));
	frame->offset = unpack_number(&in);
	for (uint32_t i = 0; i < n_lines; i++) {
		frame->lines[i].function = texts->of_id(texts->context, unpack_number(&in));
		frame->lines[i].file = texts->of_id(texts->context, unpack_number(&in));
		frame->lines[i].line = unpack_number(&in);
	}
	/* An entry can end before the start lines, or before the kind. */
	for (uint32_t i = 0; i < n_lines; i++)
		frame->lines[i].start_line = unpacker_done(&in) ? 0 : unpack_number(&in);
	frame->kind = unpacker_done(&in) ?
			      texts->of_constant(texts->context, implied_kind(frame->mapping)) :
			      texts->of_id(texts->context, unpack_number(&in));
	return frame;
}

const char *dictionary_type(struct dictionary *dictionary, uint64_t id)
{
	struct unpacker in = table_entry(&dictionary->tables[TABLE_LABELS], id);

	return dictionary_string(dictionary, unpack_number(&in));
}

struct labels *dictionary_labels(struct dictionary *dictionary, uint64_t id)
{
	struct unpacker in = table_entry(&dictionary->tables[TABLE_LABELS], id);
	struct label items[G_N_ELEMENTS(placed_keys) + LABELS_MAX];
	size_t count = 0;

	unpack_number(&in);
	for (const char *const *key = placed_keys; *key; key++)
		items[count++] =
			(struct label){ *key, dictionary_string(dictionary, unpack_number(&in)) };

	struct label_number pid = label_number(unpack_number(&in));

	items[count++] = (struct label){ LABEL_PID, pid.text };
	for (; !unpacker_done(&in) && count < G_N_ELEMENTS(items); count++) {
		items[count].key = dictionary_string(dictionary, unpack_number(&in));
		items[count].value = dictionary_string(dictionary, unpack_number(&in));
	}
	return labels_new(items, count);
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

static const char *same_string(void *dictionary G_GNUC_UNUSED, const char *text)
{
	return text;
}

static struct frame *shared_frame(struct dictionary *dictionary, uint32_t id)
{
	const struct frame_texts texts = { own_string, same_string, dictionary };
	struct frame *frame = g_hash_table_lookup(dictionary->shared_frames, GUINT_TO_POINTER(id));

	if (frame)
		return frame;

	const struct frame *model = dictionary_frame(dictionary, id, &texts);

	frame = frame_new(model->kind, model->mapping, model->build_id, model->offset, model->lines,
			  model->n_lines);
	g_hash_table_insert(dictionary->shared_frames, GUINT_TO_POINTER(id), frame);
	return frame;
}

struct stack *dictionary_stack(struct dictionary *dictionary, uint64_t node)
{
	g_autoptr(GPtrArray) frames = g_ptr_array_new();

	do {
		uint64_t key = dictionary_node(dictionary, node);

		g_ptr_array_add(frames, frame_ref(shared_frame(dictionary, pair_second(key))));
		node = pair_first(key);
	} while (node);
	return stack_new((void *)frames->pdata, frames->len);
}

struct sample dictionary_sample(struct dictionary *dictionary, uint64_t series)
{
	uint64_t key = dictionary_series(dictionary, series);

	return (struct sample){
		.type = g_intern_string(dictionary_type(dictionary, pair_first(key))),
		.labels = dictionary_labels(dictionary, pair_first(key)),
		.stack = dictionary_stack(dictionary, pair_second(key)),
	};
}
