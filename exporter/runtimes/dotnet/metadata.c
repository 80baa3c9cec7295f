#include "exporter/runtimes/dotnet/metadata.h"

#include <glib.h>

#include "exporter/runtimes/dotnet/dotnet_names.h"

#define SIGNATURE 0x424a5342
#define MAX_NESTING 16
#define MAX_NAME_BYTES 1024

/* clang-format off */
enum table {
	MODULE, TYPE_REF, TYPE_DEF, FIELD_PTR, FIELD, METHOD_PTR, METHOD_DEF, PARAM_PTR, PARAM,
	INTERFACE_IMPL, MEMBER_REF, CONSTANT, CUSTOM_ATTRIBUTE, FIELD_MARSHAL, DECL_SECURITY,
	CLASS_LAYOUT, FIELD_LAYOUT, STAND_ALONE_SIG, EVENT_MAP, EVENT_PTR, EVENT, PROPERTY_MAP,
	PROPERTY_PTR, PROPERTY, METHOD_SEMANTICS, METHOD_IMPL, MODULE_REF, TYPE_SPEC, IMPL_MAP,
	FIELD_RVA, ENC_LOG, ENC_MAP, ASSEMBLY, ASSEMBLY_PROCESSOR, ASSEMBLY_OS, ASSEMBLY_REF,
	ASSEMBLY_REF_PROCESSOR, ASSEMBLY_REF_OS, FILES, EXPORTED_TYPE, MANIFEST_RESOURCE,
	NESTED_CLASS, GENERIC_PARAM, METHOD_SPEC, GENERIC_PARAM_CONSTRAINT,
};

/*
 * A column is one word. It has a fixed size, or is an index in a heap, or is a row in one of a set
 * of tables with some bits that say which. An index has two bytes if they suffice, and else four.
 */
#define ROW(table) (1ULL << (table))
#define TAG_BITS(n) ((uint64_t)(n) << 48)
#define BYTES(n) ((uint64_t)(n) << 52)
#define HEAP(flag) ((uint64_t)(flag) << 60)

#define STRING HEAP(1)
#define GUID HEAP(2)
#define BLOB HEAP(4)
#define ANY_TYPE (TAG_BITS(2) | ROW(TYPE_DEF) | ROW(TYPE_REF) | ROW(TYPE_SPEC))
#define ANY_METHOD (ROW(METHOD_DEF) | ROW(MEMBER_REF))
#define IMPLEMENTATION (TAG_BITS(2) | ROW(FILES) | ROW(ASSEMBLY_REF) | ROW(EXPORTED_TYPE))
#define HAS_ATTRIBUTE (TAG_BITS(5) | ANY_METHOD | ROW(FIELD) | ROW(TYPE_REF) | ROW(TYPE_DEF) | \
	ROW(PARAM) | ROW(INTERFACE_IMPL) | ROW(MODULE) | ROW(DECL_SECURITY) | ROW(PROPERTY) | \
	ROW(EVENT) | ROW(STAND_ALONE_SIG) | ROW(MODULE_REF) | ROW(TYPE_SPEC) | ROW(ASSEMBLY) | \
	ROW(ASSEMBLY_REF) | ROW(FILES) | ROW(EXPORTED_TYPE) | ROW(MANIFEST_RESOURCE) | \
	ROW(GENERIC_PARAM) | ROW(GENERIC_PARAM_CONSTRAINT) | ROW(METHOD_SPEC))

#define MAX_COLUMNS 6

/* The tables lie one after another, so each that comes before ours must be measured. */
static const uint64_t columns[NESTED_CLASS + 1][MAX_COLUMNS] = {
	[MODULE] = { BYTES(2), STRING, GUID, GUID, GUID },
	[TYPE_REF] = { TAG_BITS(2) | ROW(MODULE) | ROW(MODULE_REF) | ROW(ASSEMBLY_REF) |
		       ROW(TYPE_REF), STRING, STRING },
	[TYPE_DEF] = { BYTES(4), STRING, STRING, ANY_TYPE, ROW(FIELD), ROW(METHOD_DEF) },
	[FIELD_PTR] = { ROW(FIELD) },
	[FIELD] = { BYTES(2), STRING, BLOB },
	[METHOD_PTR] = { ROW(METHOD_DEF) },
	[METHOD_DEF] = { BYTES(8), STRING, BLOB, ROW(PARAM) },
	[PARAM_PTR] = { ROW(PARAM) },
	[PARAM] = { BYTES(4), STRING },
	[INTERFACE_IMPL] = { ROW(TYPE_DEF), ANY_TYPE },
	[MEMBER_REF] = { TAG_BITS(3) | ROW(TYPE_DEF) | ROW(TYPE_REF) | ROW(MODULE_REF) |
			 ROW(METHOD_DEF) | ROW(TYPE_SPEC), STRING, BLOB },
	[CONSTANT] = { BYTES(2), TAG_BITS(2) | ROW(FIELD) | ROW(PARAM) | ROW(PROPERTY), BLOB },
	[CUSTOM_ATTRIBUTE] = { HAS_ATTRIBUTE, TAG_BITS(3) | ANY_METHOD, BLOB },
	[FIELD_MARSHAL] = { TAG_BITS(1) | ROW(FIELD) | ROW(PARAM), BLOB },
	[DECL_SECURITY] = { BYTES(2), TAG_BITS(2) | ROW(TYPE_DEF) | ROW(METHOD_DEF) | ROW(ASSEMBLY),
			    BLOB },
	[CLASS_LAYOUT] = { BYTES(6), ROW(TYPE_DEF) },
	[FIELD_LAYOUT] = { BYTES(4), ROW(FIELD) },
	[STAND_ALONE_SIG] = { BLOB },
	[EVENT_MAP] = { ROW(TYPE_DEF), ROW(EVENT) },
	[EVENT_PTR] = { ROW(EVENT) },
	[EVENT] = { BYTES(2), STRING, ANY_TYPE },
	[PROPERTY_MAP] = { ROW(TYPE_DEF), ROW(PROPERTY) },
	[PROPERTY_PTR] = { ROW(PROPERTY) },
	[PROPERTY] = { BYTES(2), STRING, BLOB },
	[METHOD_SEMANTICS] = { BYTES(2), ROW(METHOD_DEF), TAG_BITS(1) | ROW(EVENT) | ROW(PROPERTY) },
	[METHOD_IMPL] = { ROW(TYPE_DEF), TAG_BITS(1) | ANY_METHOD, TAG_BITS(1) | ANY_METHOD },
	[MODULE_REF] = { STRING },
	[TYPE_SPEC] = { BLOB },
	[IMPL_MAP] = { BYTES(2), TAG_BITS(1) | ROW(FIELD) | ROW(METHOD_DEF), STRING,
		       ROW(MODULE_REF) },
	[FIELD_RVA] = { BYTES(4), ROW(FIELD) },
	[ENC_LOG] = { BYTES(8) },
	[ENC_MAP] = { BYTES(4) },
	[ASSEMBLY] = { BYTES(16), BLOB, STRING, STRING },
	[ASSEMBLY_PROCESSOR] = { BYTES(4) },
	[ASSEMBLY_OS] = { BYTES(12) },
	[ASSEMBLY_REF] = { BYTES(12), BLOB, STRING, STRING, BLOB },
	[ASSEMBLY_REF_PROCESSOR] = { BYTES(4), ROW(ASSEMBLY_REF) },
	[ASSEMBLY_REF_OS] = { BYTES(12), ROW(ASSEMBLY_REF) },
	[FILES] = { BYTES(4), STRING, BLOB },
	[EXPORTED_TYPE] = { BYTES(8), STRING, STRING, IMPLEMENTATION },
	[MANIFEST_RESOURCE] = { BYTES(8), STRING, IMPLEMENTATION },
	[NESTED_CLASS] = { ROW(TYPE_DEF), ROW(TYPE_DEF) },
};
/* clang-format on */

/* The places in `columns` of those that we read. */
#define TYPE_NAME 1
#define TYPE_NAMESPACE 2
#define TYPE_FIRST_METHOD 5
#define METHOD_NAME 1
#define NESTED_INNER 0
#define NESTED_OUTER 1

static unsigned int column_bytes(const struct metadata *metadata, uint64_t column)
{
	if (!column)
		return 0;
	if (column >= HEAP(1))
		return metadata->heap_flags & column / HEAP(1) ? 4 : 2;
	if (column >= BYTES(1))
		return column / BYTES(1);
	for (int table = 0; table <= GENERIC_PARAM_CONSTRAINT; table++)
		if (column & ROW(table) && metadata->n_rows[table] >> (16 - column / TAG_BITS(1)))
			return 4;
	return 2;
}

/* The size of a row's first columns. */
static uint64_t row_bytes(const struct metadata *metadata, enum table table, int n_columns)
{
	uint64_t size_bytes = 0;

	for (int i = 0; i < n_columns; i++)
		size_bytes += column_bytes(metadata, columns[table][i]);
	return size_bytes;
}

static struct reader find_stream(struct reader root, const char *wanted)
{
	struct reader header = reader_at(root, 12);

	reader_skip(&header, reader_unsigned(&header, 4) + 2); /* a version, and flags */
	for (uint64_t n = reader_unsigned(&header, 2); n && !header.failed; n--) {
		struct reader stream = reader_at(root, reader_unsigned(&header, 4));
		uint64_t size_bytes = reader_unsigned(&header, 4);
		const char *name = reader_string(&header);

		if (g_str_equal(name, wanted))
			return reader_take(&stream, size_bytes);
		reader_skip(&header, 3 - strlen(name) % 4);
	}
	return (struct reader){ .failed = true };
}

bool metadata_init(struct metadata *metadata, struct reader root)
{
	struct reader stream = reader_at(find_stream(root, "#~"), 6);

	metadata->strings = find_stream(root, "#Strings");
	metadata->heap_flags = reader_unsigned(&stream, 2);

	uint64_t present = reader_unsigned(&stream, 8);

	reader_skip(&stream, 8);
	for (int table = 0; table < METADATA_TABLES; table++)
		metadata->n_rows[table] = present & ROW(table) ? reader_unsigned(&stream, 4) : 0;
	for (int table = 0; table <= NESTED_CLASS; table++)
		metadata->tables[table] = reader_take(
			&stream, metadata->n_rows[table] * row_bytes(metadata, table, MAX_COLUMNS));
	return reader_unsigned(&root, 4) == SIGNATURE && !stream.failed &&
	       !metadata->strings.failed && !metadata->n_rows[METHOD_PTR];
}

/* Returns 0 for a row that does not exist. */
static uint32_t cell(const struct metadata *metadata, enum table table, uint32_t row, int column)
{
	struct reader reader =
		reader_at(metadata->tables[table],
			  (uint32_t)(row - 1) * row_bytes(metadata, table, MAX_COLUMNS) +
				  row_bytes(metadata, table, column));

	return reader_unsigned(&reader, column_bytes(metadata, columns[table][column]));
}

static const char *text(const struct metadata *metadata, enum table table, uint32_t row, int column)
{
	struct reader reader = reader_at(metadata->strings, cell(metadata, table, row, column));

	reader.left = MIN(reader.left, MAX_NAME_BYTES);
	return reader_string(&reader);
}

/* The last row whose value in a sorted column is at most `value`, or 0. */
static uint32_t search(const struct metadata *metadata, enum table table, int column,
		       uint32_t value)
{
	uint32_t low = 0, high = metadata->n_rows[table];

	while (low < high) {
		uint32_t middle = high - (high - low) / 2;

		if (cell(metadata, table, middle, column) <= value)
			low = middle;
		else
			high = middle - 1;
	}
	return low;
}

static uint32_t outer_type(const struct metadata *metadata, uint32_t type)
{
	uint32_t row = search(metadata, NESTED_CLASS, NESTED_INNER, type);

	return cell(metadata, NESTED_CLASS, row, NESTED_INNER) == type ?
		       cell(metadata, NESTED_CLASS, row, NESTED_OUTER) :
		       0;
}

char *metadata_method_name(const struct metadata *metadata, uint32_t row)
{
	const char *method = text(metadata, METHOD_DEF, row, METHOD_NAME);
	uint32_t type = search(metadata, TYPE_DEF, TYPE_FIRST_METHOD, row);
	g_autoptr(GString) path = g_string_new(NULL);

	for (int depth = 0; type && depth < MAX_NESTING; depth++) {
		const char *space = text(metadata, TYPE_DEF, type, TYPE_NAMESPACE);

		g_string_prepend(path, depth ? "+" : "");
		g_string_prepend(path, text(metadata, TYPE_DEF, type, TYPE_NAME));
		g_string_prepend(path, *space ? "." : "");
		g_string_prepend(path, space);
		type = outer_type(metadata, type);
	}
	if (row > metadata->n_rows[METHOD_DEF] || !*method || !path->len || type)
		return NULL;
	return dotnet_method_name(path->str, method);
}
