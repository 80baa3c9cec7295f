#include "exporter/sinks/otlp/dictionary.h"

#include "exporter/base/hash.h"
#include "exporter/base/protobuf.h"

/* Addresses are offsets in their files, so each mapping begins at 0. This is past any offset. */
#define MAPPING_LIMIT (UINT64_C(1) << 40)

/* The numbers of the fields in profiles.proto, a message to a line. */
/* clang-format off */
enum field {
	MAPPINGS = 1, LOCATIONS, FUNCTIONS, LINKS, STRINGS, ATTRIBUTES, STACKS, TABLES,
	MAPPING_END = 2, MAPPING_FILE = 4, MAPPING_ATTRIBUTES,
	LOCATION_MAPPING = 1, LOCATION_ADDRESS, LOCATION_LINE, LOCATION_ATTRIBUTES,
	LINE_FUNCTION = 1, LINE_NUMBER,
	FUNCTION_NAME = 1, FUNCTION_FILE = 3, FUNCTION_START_LINE,
	LINK_TRACE = 1, LINK_SPAN,
	ATTRIBUTE_KEY = 1, ATTRIBUTE_VALUE,
	VALUE_TEXT = 1, VALUE_NUMBER = 3,
	STACK_LOCATIONS = 1,
};
/* clang-format on */

struct otlp_dictionary {
	GString *out;
	GHashTable *tables[TABLES]; /* the index of each entry, by its bytes */
	GHashTable *locations;	    /* the same, by its frame */
};

static guint bytes_hash(gconstpointer bytes)
{
	return hash_bytes(((const GString *)bytes)->str, ((const GString *)bytes)->len);
}

static void bytes_free(gpointer bytes)
{
	g_string_free(bytes, true);
}

/* Takes over `entry`. A table's entries keep their order, whatever is written between them. */
static uint32_t add(struct otlp_dictionary *dictionary, enum field table, GString *entry)
{
	GHashTable *indexes = dictionary->tables[table];
	gpointer index;

	if (g_hash_table_lookup_extended(indexes, entry, NULL, &index)) {
		bytes_free(entry);
	} else {
		index = GUINT_TO_POINTER(g_hash_table_size(indexes));
		protobuf_put_bytes(dictionary->out, table, entry->str, entry->len);
		g_hash_table_insert(indexes, entry, index);
	}
	return GPOINTER_TO_UINT(index);
}

struct otlp_dictionary *otlp_dictionary_new(void)
{
	struct otlp_dictionary *dictionary = g_new0(struct otlp_dictionary, 1);

	dictionary->out = g_string_new(NULL);
	dictionary->locations = g_hash_table_new(frame_hash, frame_equal);
	for (enum field table = MAPPINGS; table < TABLES; table++) {
		dictionary->tables[table] = g_hash_table_new_full(
			bytes_hash, (GEqualFunc)g_string_equal, bytes_free, NULL);
		if (table != LINKS)
			add(dictionary, table, g_string_new(NULL));
	}
	otlp_link(dictionary, &(struct trace_ids){});
	return dictionary;
}

void otlp_dictionary_free(struct otlp_dictionary *dictionary)
{
	for (enum field table = MAPPINGS; table < TABLES; table++)
		g_hash_table_unref(dictionary->tables[table]);
	g_hash_table_unref(dictionary->locations);
	bytes_free(dictionary->out);
	g_free(dictionary);
}

const GString *otlp_dictionary_bytes(const struct otlp_dictionary *dictionary)
{
	return dictionary->out;
}

uint32_t otlp_string(struct otlp_dictionary *dictionary, const char *text)
{
	return add(dictionary, STRINGS, g_string_new(text));
}

void otlp_put_text_value(GString *out, unsigned int field, const char *text)
{
	size_t start = protobuf_begin(out, field);

	protobuf_put_text(out, VALUE_TEXT, text);
	protobuf_end(out, start);
}

uint32_t otlp_attribute(struct otlp_dictionary *dictionary, const char *key, const char *text)
{
	GString *entry = g_string_new(NULL);

	protobuf_put_number(entry, ATTRIBUTE_KEY, otlp_string(dictionary, key));
	otlp_put_text_value(entry, ATTRIBUTE_VALUE, text);
	return add(dictionary, ATTRIBUTES, entry);
}

uint32_t otlp_number_attribute(struct otlp_dictionary *dictionary, const char *key, int64_t number)
{
	GString *entry = g_string_new(NULL);

	protobuf_put_number(entry, ATTRIBUTE_KEY, otlp_string(dictionary, key));

	size_t start = protobuf_begin(entry, ATTRIBUTE_VALUE);

	protobuf_put_number(entry, VALUE_NUMBER, number);
	protobuf_end(entry, start);
	return add(dictionary, ATTRIBUTES, entry);
}

uint32_t otlp_link(struct otlp_dictionary *dictionary, const struct trace_ids *ids)
{
	GString *entry = g_string_new(NULL);
	uint8_t bytes[TRACE_ID_DIGITS / 2];

	trace_id_to_bytes(ids->trace, TRACE_ID_DIGITS, bytes);
	protobuf_put_bytes(entry, LINK_TRACE, (char *)bytes, TRACE_ID_DIGITS / 2);
	trace_id_to_bytes(ids->span, SPAN_ID_DIGITS, bytes);
	protobuf_put_bytes(entry, LINK_SPAN, (char *)bytes, SPAN_ID_DIGITS / 2);
	return add(dictionary, LINKS, entry);
}

static void put_one_index(GString *out, enum field field, uint32_t index)
{
	size_t start = protobuf_begin(out, field);

	varint_append(out, index);
	protobuf_end(out, start);
}

static uint32_t mapping_of(struct otlp_dictionary *dictionary, const struct frame *frame)
{
	GString *entry = g_string_new(NULL);

	protobuf_put_number(entry, MAPPING_END, MAPPING_LIMIT);
	protobuf_put_nonzero(entry, MAPPING_FILE, otlp_string(dictionary, frame->mapping));
	if (frame->build_id[0])
		put_one_index(entry, MAPPING_ATTRIBUTES,
			      otlp_attribute(dictionary, "process.executable.build_id.gnu",
					     frame->build_id));
	return add(dictionary, MAPPINGS, entry);
}

static uint32_t function_of(struct otlp_dictionary *dictionary, const struct frame_line *line)
{
	GString *entry = g_string_new(NULL);

	protobuf_put_nonzero(entry, FUNCTION_NAME, otlp_string(dictionary, line->function));
	protobuf_put_nonzero(entry, FUNCTION_FILE, otlp_string(dictionary, line->file));
	protobuf_put_nonzero(entry, FUNCTION_START_LINE, line->start_line);
	return add(dictionary, FUNCTIONS, entry);
}

/* As the semantic conventions spell it, or NULL for a frame that is in no known language. */
static const char *frame_type(const char *kind)
{
	static const struct label renamed[] = {
		{ "python", "cpython" }, { "java", "jvm" },	      { "javascript", "v8js" },
		{ "jit", NULL },	 { FRAME_KIND_MARKER, NULL },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(renamed); i++)
		if (g_str_equal(kind, renamed[i].key))
			return renamed[i].value;
	return kind;
}

static uint32_t location_of(struct otlp_dictionary *dictionary, struct frame *frame)
{
	uint32_t index = GPOINTER_TO_UINT(g_hash_table_lookup(dictionary->locations, frame));

	if (index)
		return index;

	GString *entry = g_string_new(NULL);
	const char *type = frame_type(frame->kind);

	protobuf_put_nonzero(entry, LOCATION_MAPPING, mapping_of(dictionary, frame));
	protobuf_put_nonzero(entry, LOCATION_ADDRESS, frame->offset);
	for (uint32_t i = 0; i < frame->n_lines; i++) {
		size_t start = protobuf_begin(entry, LOCATION_LINE);

		protobuf_put_nonzero(entry, LINE_FUNCTION,
				     function_of(dictionary, &frame->lines[i]));
		protobuf_put_nonzero(entry, LINE_NUMBER, frame->lines[i].line);
		protobuf_end(entry, start);
	}
	if (type)
		put_one_index(entry, LOCATION_ATTRIBUTES,
			      otlp_attribute(dictionary, "profile.frame.type", type));
	index = add(dictionary, LOCATIONS, entry);
	g_hash_table_insert(dictionary->locations, frame, GUINT_TO_POINTER(index));
	return index;
}

uint32_t otlp_stack(struct otlp_dictionary *dictionary, const struct stack *stack)
{
	GString *entry = g_string_new(NULL);
	size_t start = protobuf_begin(entry, STACK_LOCATIONS);

	for (uint32_t i = 0; i < stack->n_frames; i++)
		varint_append(entry, location_of(dictionary, stack->frames[i]));
	protobuf_end(entry, start);
	return add(dictionary, STACKS, entry);
}
