#include "exporter/runtimes/java/vm_structs.h"

#include <elf.h>
#include <string.h>

#define MAX_SEGMENTS 32
#define MAX_DYNAMIC_ENTRIES 128
#define MAX_SYMBOLS 8192
#define MAX_ENTRIES 4096 /* in each table */
#define NAME_BYTES 96

#define PREFIX "gHotSpotVM"

struct vm_structs {
	GHashTable *entries;
};

struct reading {
	const struct memory *memory;
	GHashTable *exports; /* the value of each variable, by its name without PREFIX */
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

static uint64_t find_dynamic(const struct memory *memory, uint64_t base)
{
	Elf64_Ehdr header;
	Elf64_Phdr segment;

	if (!memory_read_all(memory, base, &header, sizeof(header)) ||
	    memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
		return 0;
	for (size_t i = 0; i < MIN(header.e_phnum, MAX_SEGMENTS); i++)
		if (memory_read_all(memory, base + header.e_phoff + i * sizeof(segment), &segment,
				    sizeof(segment)) &&
		    segment.p_type == PT_DYNAMIC)
			return base + segment.p_vaddr;
	return 0;
}

/* glibc's loader relocates these addresses, and musl's does not. */
static uint64_t find_table(const struct memory *memory, uint64_t base, uint64_t dynamic,
			   int64_t tag)
{
	Elf64_Dyn entry;

	for (size_t i = 0; dynamic && i < MAX_DYNAMIC_ENTRIES; i++) {
		if (!memory_read_all(memory, dynamic + i * sizeof(entry), &entry, sizeof(entry)) ||
		    entry.d_tag == DT_NULL)
			break;
		if (entry.d_tag == tag)
			return entry.d_un.d_ptr + (entry.d_un.d_ptr < base ? base : 0);
	}
	return 0;
}

/* Nothing states the number of symbols, but their names usually come next. */
static void read_exports(struct reading *reading, uint64_t base)
{
	const struct memory *memory = reading->memory;
	uint64_t dynamic = find_dynamic(memory, base);
	uint64_t symbols = find_table(memory, base, dynamic, DT_SYMTAB);
	uint64_t strings = find_table(memory, base, dynamic, DT_STRTAB);
	Elf64_Sym symbol;

	for (size_t i = 0; symbols && i < MAX_SYMBOLS; i++) {
		uint64_t address = symbols + i * sizeof(symbol);

		if ((strings > symbols && address >= strings) ||
		    !memory_read_all(memory, address, &symbol, sizeof(symbol)))
			return;
		if (ELF64_ST_TYPE(symbol.st_info) != STT_OBJECT ||
		    symbol.st_size != sizeof(uint64_t))
			continue;

		struct name name = read_name(memory, strings + symbol.st_name);

		if (g_str_has_prefix(name.text, PREFIX))
			g_hash_table_insert(
				reading->exports, g_strdup(name.text + strlen(PREFIX)),
				GSIZE_TO_POINTER(memory_number(memory, base + symbol.st_value, 8)));
	}
}

static uint64_t exported(const struct reading *reading, const char *name)
{
	return GPOINTER_TO_SIZE(g_hash_table_lookup(reading->exports, name));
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
	g_autoptr(GHashTable) exports =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	struct vm_structs *structs = g_new(struct vm_structs, 1);

	structs->entries = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);

	struct reading reading = { memory, exports, structs->entries };

	read_exports(&reading, base);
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
