#include "exporter/sinks/store/dictionary_writer.h"

#include "exporter/base/hash.h"
#include "exporter/base/varint.h"
#include "exporter/sinks/store/entry_index.h"
#include "exporter/sinks/store/table.h"

/* The most entries in all tables together. Their index then takes up to 9 MB, plus its copies. */
#define MAX_ENTRIES 400000
#define MAX_COPIED_BYTES (8 << 20)

/* Linux maps nothing higher unless a program asks it to. */
#define ADDRESS_BITS 48

struct dictionary_writer {
	struct table_writer tables[TABLE_KINDS];
	struct entry_index strings, frames, labels; /* by their entries */
	struct numbering nodes;			    /* pair(caller, frame) */
	struct numbering series;		    /* pair(labels, node) */
	GString *entry;				    /* of the frame or the labels at hand */

	/* The ids of the frames, labels and stacks since the last save, by their addresses. */
	struct numbering seen;
	GArray *seen_ids;
	struct numbering seen_types;
};

struct dictionary_writer *dictionary_writer_new(struct database *database)
{
	struct dictionary_writer *writer = g_new0(struct dictionary_writer, 1);

	for (int kind = 0; kind < TABLE_KINDS; kind++)
		table_writer_init(&writer->tables[kind], database, kind);
	entry_index_init(&writer->strings);
	entry_index_init(&writer->frames);
	entry_index_init(&writer->labels);
	writer->entry = g_string_new(NULL);
	writer->seen_ids = g_array_new(false, false, sizeof(uint32_t));
	return writer;
}

void dictionary_writer_free(struct dictionary_writer *writer)
{
	for (int kind = 0; kind < TABLE_KINDS; kind++)
		table_writer_clear(&writer->tables[kind]);
	entry_index_clear(&writer->strings);
	entry_index_clear(&writer->frames);
	entry_index_clear(&writer->labels);
	numbering_clear(&writer->nodes);
	numbering_clear(&writer->series);
	numbering_clear(&writer->seen);
	numbering_clear(&writer->seen_types);
	g_string_free(writer->entry, true);
	g_array_unref(writer->seen_ids);
	g_free(writer);
}

bool dictionary_writer_is_full(const struct dictionary_writer *writer)
{
	uint32_t entries = 0;

	for (int kind = 0; kind < TABLE_KINDS; kind++)
		entries += writer->tables[kind].count;
	return entries >= MAX_ENTRIES ||
	       writer->strings.bytes->len + writer->frames.bytes->len + writer->labels.bytes->len >=
		       MAX_COPIED_BYTES;
}

void dictionary_writer_save(struct dictionary_writer *writer)
{
	for (int kind = 0; kind < TABLE_KINDS; kind++)
		table_save(&writer->tables[kind]);
	numbering_clear(&writer->seen);
	g_array_set_size(writer->seen_ids, 0);
}

/* Returns the id that `key` has been given since the last save, or 0. */
static inline uint32_t recall(const struct dictionary_writer *writer, uint64_t key)
{
	uint32_t number = numbering_find(&writer->seen, key);

	return number ? g_array_index(writer->seen_ids, uint32_t, number - 1) : 0;
}

static uint32_t remember(struct dictionary_writer *writer, uint64_t key, uint32_t id)
{
	numbering_add(&writer->seen, key);
	g_array_append_val(writer->seen_ids, id);
	return id;
}

static uint32_t entry_id(struct table_writer *table, struct entry_index *index, const char *entry,
			 size_t size_bytes)
{
	uint32_t id = entry_index_number(index, hash_bytes(entry, size_bytes), entry, size_bytes);

	if (id > table->count) {
		bytes_append(table_begin_entry(table), entry, size_bytes);
		table_end_entry(table);
	}
	return id;
}

uint32_t dictionary_string_id(struct dictionary_writer *writer, const char *text)
{
	return entry_id(&writer->tables[TABLE_STRINGS], &writer->strings, text, strlen(text) + 1);
}

static void append_string(struct dictionary_writer *writer, const char *text)
{
	varint_append(writer->entry, dictionary_string_id(writer, text));
}

static uint32_t frame_id(struct dictionary_writer *writer, const struct frame *frame)
{
	GString *entry = g_string_truncate(writer->entry, 0);

	varint_append(entry, frame->n_lines);
	append_string(writer, frame->mapping);
	append_string(writer, frame->build_id);
	varint_append(entry, frame->offset);
	for (uint32_t i = 0; i < frame->n_lines; i++) {
		append_string(writer, frame->lines[i].function);
		append_string(writer, frame->lines[i].file);
		varint_append(entry, frame->lines[i].line);
	}
	for (uint32_t i = 0; i < frame->n_lines; i++)
		varint_append(entry, frame->lines[i].start_line);
	append_string(writer, frame->kind);
	return entry_id(&writer->tables[TABLE_FRAMES], &writer->frames, entry->str, entry->len);
}

static bool has_place(const char *key)
{
	return g_strv_contains(placed_keys, key) || g_str_equal(key, LABEL_PID);
}

static uint32_t labels_id(struct dictionary_writer *writer, const char *type,
			  const struct labels *labels)
{
	GString *entry = g_string_truncate(writer->entry, 0);

	append_string(writer, type);
	for (const char *const *key = placed_keys; *key; key++)
		append_string(writer, labels_get(labels, *key));
	varint_append(entry, labels_get_number(labels, LABEL_PID));
	for (uint32_t i = 0; i < labels->count; i++) {
		if (has_place(labels->items[i].key))
			continue;
		append_string(writer, labels->items[i].key);
		append_string(writer, labels->items[i].value);
	}
	return entry_id(&writer->tables[TABLE_LABELS], &writer->labels, entry->str, entry->len);
}

uint32_t dictionary_labels_id(struct dictionary_writer *writer, const char *type,
			      const struct labels *labels)
{
	/* One set can serve several types. No address reaches the bits that tell those apart. */
	uint64_t type_number = numbering_find(&writer->seen_types, (uintptr_t)type) ?:
				       numbering_add(&writer->seen_types, (uintptr_t)type);
	uint64_t key = (uintptr_t)labels | type_number << ADDRESS_BITS;

	return recall(writer, key) ?: remember(writer, key, labels_id(writer, type, labels));
}

static void add_pair(struct table_writer *table, uint32_t first, uint32_t second)
{
	GString *entry = table_begin_entry(table);

	varint_append(entry, first);
	varint_append(entry, second);
	table_end_entry(table);
}

static uint32_t node_id(struct dictionary_writer *writer, uint32_t caller, uint32_t frame)
{
	uint32_t id = numbering_find(&writer->nodes, pair(caller, frame));

	if (id)
		return id;
	id = numbering_add(&writer->nodes, pair(caller, frame));
	add_pair(&writer->tables[TABLE_NODES], id - caller, frame);
	return id;
}

uint32_t dictionary_stack_id(struct dictionary_writer *writer, const struct stack *stack)
{
	uint32_t node = recall(writer, (uintptr_t)stack);

	if (node)
		return node;
	for (uint32_t i = stack->n_frames; i > 0; i--) {
		const struct frame *frame = stack->frames[i - 1];

		node = node_id(writer, node,
			       recall(writer, (uintptr_t)frame) ?:
				       remember(writer, (uintptr_t)frame, frame_id(writer, frame)));
	}
	return remember(writer, (uintptr_t)stack, node);
}

static uint32_t series_id(struct dictionary_writer *writer, uint32_t labels,
			  const struct stack *stack)
{
	uint32_t node = dictionary_stack_id(writer, stack);
	uint32_t id = numbering_find(&writer->series, pair(labels, node));

	if (id)
		return id;
	add_pair(&writer->tables[TABLE_SERIES], labels, node);
	return numbering_add(&writer->series, pair(labels, node));
}

uint32_t dictionary_series_id(struct dictionary_writer *writer, const struct sample *sample)
{
	return series_id(writer, dictionary_labels_id(writer, sample->type, sample->labels),
			 sample->stack);
}

uint32_t dictionary_series_id_of(struct dictionary_writer *writer, const char *type,
				 const struct labels *labels, const struct stack *stack)
{
	return series_id(writer, labels_id(writer, type, labels), stack);
}
