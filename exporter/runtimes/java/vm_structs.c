#include "exporter/runtimes/java/vm_structs.h"

#include <string.h>

#include "exporter/runtimes/loaded_file.h"

#define MAX_ENTRIES 4096 /* in each table */
#define NAME_BYTES 96

#define PREFIX "gHotSpotVM"

struct vm_structs {
	GHashTable *entries;
};

struct reading {
	const struct memory *memory;
	struct loaded_file file;
	GHashTable *exports; /* see exported() */
	GHashTable *entries;
};

struct name {
	char text[NAME_BYTES + 1];
};

/* "" for NULL. */
static struct name read_name(const struct memory *memory, uint64_t address)
{
	struct name name = {};

	if (address)
		memory->read(memory->context, address, name.text, NAME_BYTES);
	return name;
}

/* The value of a variable, by its name without PREFIX. Each is looked up once. */
static uint64_t exported(const struct reading *reading, const char *name)
{
	gpointer value;

	if (g_hash_table_lookup_extended(reading->exports, name, NULL, &value))
		return GPOINTER_TO_SIZE(value);

	g_autofree char *symbol = g_strconcat(PREFIX, name, NULL);
	uint64_t address = loaded_file_symbol(&reading->file, symbol);

	value = GSIZE_TO_POINTER(address ? memory_number(reading->memory, address, 8) : 0);
	g_hash_table_insert(reading->exports, (gpointer)name, value);
	return GPOINTER_TO_SIZE(value);
}

/* The member of a table's entry whose offset is in the variable `offset_name`. */
static uint64_t member(const struct reading *reading, uint64_t entry, const char *offset_name,
		       size_t size_bytes)
{
	return memory_number(reading->memory, entry + exported(reading, offset_name), size_bytes);
}

static struct name member_name(const struct reading *reading, uint64_t entry,
			       const char *offset_name)
{
	return read_name(reading->memory, member(reading, entry, offset_name, 8));
}

/* Takes over `name`. */
static void add(struct reading *reading, char *name, struct vm_entry entry)
{
	g_hash_table_insert(reading->entries, name, g_memdup2(&entry, sizeof(entry)));
}

static bool read_type(struct reading *reading, uint64_t entry)
{
	struct name name = member_name(reading, entry, "TypeEntryTypeNameOffset");

	add(reading, g_strdup(name.text),
	    (struct vm_entry){ .value = member(reading, entry, "TypeEntrySizeOffset", 8) });
	return name.text[0];
}

static bool read_constant(struct reading *reading, uint64_t entry)
{
	struct name name = member_name(reading, entry, "IntConstantEntryNameOffset");

	add(reading, g_strdup(name.text),
	    (struct vm_entry){ .value = member(reading, entry, "IntConstantEntryValueOffset", 4) });
	return name.text[0];
}

/* The types have been read, and they include the integers. */
static bool read_field(struct reading *reading, uint64_t entry)
{
	struct name owner = member_name(reading, entry, "StructEntryTypeNameOffset");
	struct name field = member_name(reading, entry, "StructEntryFieldNameOffset");
	struct name type = member_name(reading, entry, "StructEntryTypeStringOffset");
	const struct vm_entry *known = g_hash_table_lookup(reading->entries, type.text);
	bool is_static = member(reading, entry, "StructEntryIsStaticOffset", 4);
	struct vm_entry found = {
		member(reading, entry,
		       is_static ? "StructEntryAddressOffset" : "StructEntryOffsetOffset", 8),
		strchr(type.text, '*') ? sizeof(uint64_t) :
		known		       ? known->value :
					 0,
	};

	add(reading, g_strconcat(owner.text, "::", field.text, NULL), found);
	return owner.text[0];
}

static void read_table(struct reading *reading, const char *table, const char *stride,
		       bool (*read_entry)(struct reading *reading, uint64_t entry))
{
	uint64_t entry = exported(reading, table);

	for (int i = 0; entry && i < MAX_ENTRIES && read_entry(reading, entry); i++)
		entry += exported(reading, stride);
}

struct vm_structs *vm_structs_read(const struct memory *memory, uint64_t base)
{
	g_autoptr(GHashTable) exports = g_hash_table_new(g_str_hash, g_str_equal);
	struct vm_structs *structs = g_new(struct vm_structs, 1);

	structs->entries = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);

	struct reading reading = { memory, loaded_file_at(memory, base), exports,
				   structs->entries };

	read_table(&reading, "Types", "TypeEntryArrayStride", read_type);
	read_table(&reading, "IntConstants", "IntConstantEntryArrayStride", read_constant);
	read_table(&reading, "Structs", "StructEntryArrayStride", read_field);
	return structs;
}

void vm_structs_free(struct vm_structs *structs)
{
	if (!structs)
		return;
	g_hash_table_unref(structs->entries);
	g_free(structs);
}

const struct vm_entry *vm_structs_find(const struct vm_structs *structs, const char *name)
{
	return g_hash_table_lookup(structs->entries, name);
}
