#include "exporter/runtimes/loaded_file.h"

#include <glib.h>
#include <string.h>

#define MAX_SEGMENTS 32
#define MAX_DYNAMIC_ENTRIES 128
#define MAX_CHAIN 64
#define MAX_NAME_BYTES 128

static void add_segment(struct loaded_file *file, uint64_t base, const Elf64_Phdr *segment)
{
	if (!segment->p_offset)
		file->bias = base - segment->p_vaddr;

	uint64_t start = file->bias + segment->p_vaddr, end = start + segment->p_memsz;

	if (segment->p_flags & PF_X)
		file->code = (struct address_range){ file->code.start ?: start, end };
	if (segment->p_memsz > segment->p_filesz)
		file->zeroed = (struct address_range){ start + segment->p_filesz, end };
}

static void find_tables(struct loaded_file *file, uint64_t base, const Elf64_Phdr *dynamic)
{
	struct address_range *relocations = file->relocations;
	Elf64_Dyn entries[MAX_DYNAMIC_ENTRIES];
	size_t n_entries = MIN(dynamic->p_memsz / sizeof(*entries), MAX_DYNAMIC_ENTRIES);

	if (!memory_read_all(file->memory, file->bias + dynamic->p_vaddr, entries,
			     n_entries * sizeof(*entries)))
		return;
	for (size_t i = 0; i < n_entries && entries[i].d_tag != DT_NULL; i++) {
		Elf64_Dyn entry = entries[i];
		/* glibc's loader relocates these addresses, and musl's does not. */
		uint64_t address = entry.d_un.d_ptr + (entry.d_un.d_ptr < base ? file->bias : 0);

		if (entry.d_tag == DT_GNU_HASH)
			file->hashes = address;
		else if (entry.d_tag == DT_SYMTAB)
			file->symbols = address;
		else if (entry.d_tag == DT_STRTAB)
			file->names = address;
		else if (entry.d_tag == DT_RELA || entry.d_tag == DT_JMPREL)
			relocations[entry.d_tag == DT_JMPREL].start = address;

		/* An end is the sum of an address and a size, which come in any order. */
		if (entry.d_tag == DT_RELA || entry.d_tag == DT_JMPREL)
			relocations[entry.d_tag == DT_JMPREL].end += address;
		else if (entry.d_tag == DT_RELASZ || entry.d_tag == DT_PLTRELSZ)
			relocations[entry.d_tag == DT_PLTRELSZ].end += entry.d_un.d_val;
	}
}

struct loaded_file loaded_file_at(const struct memory *memory, uint64_t base)
{
	struct loaded_file file = { .memory = memory };
	const Elf64_Phdr *dynamic = NULL;
	Elf64_Ehdr header;
	Elf64_Phdr segments[MAX_SEGMENTS];

	if (!memory_read_all(memory, base, &header, sizeof(header)) ||
	    memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
		return file;

	size_t n_segments = MIN(header.e_phnum, MAX_SEGMENTS);

	if (!memory_read_all(memory, base + header.e_phoff, segments,
			     n_segments * sizeof(*segments)))
		return file;
	for (const Elf64_Phdr *segment = segments; segment < segments + n_segments; segment++) {
		if (segment->p_type == PT_LOAD)
			add_segment(&file, base, segment);
		else if (segment->p_type == PT_DYNAMIC)
			dynamic = segment;
		else if (segment->p_type == PT_TLS)
			file.tls = *segment;
	}
	if (dynamic)
		find_tables(&file, base, dynamic);
	return file;
}

static bool is_named(const struct loaded_file *file, uint64_t index, const char *name,
		     Elf64_Sym *ret)
{
	size_t size_bytes = MIN(strlen(name) + 1, MAX_NAME_BYTES);
	char found[MAX_NAME_BYTES];

	return memory_read_all(file->memory, file->symbols + index * sizeof(*ret), ret,
			       sizeof(*ret)) &&
	       memory_read_all(file->memory, file->names + ret->st_name, found, size_bytes) &&
	       ret->st_shndx != SHN_UNDEF && memcmp(found, name, size_bytes) == 0;
}

uint64_t loaded_file_find(const struct loaded_file *file, const char *name, Elf64_Sym *ret)
{
	struct {
		uint32_t n_buckets, first_symbol, n_filter_words, filter_shift;
	} table;
	uint32_t hash = 5381;

	if (!file->hashes || !memory_read_all(file->memory, file->hashes, &table, sizeof(table)) ||
	    !table.n_buckets)
		return 0;
	for (const char *c = name; *c; c++)
		hash = hash * 33 + (uint8_t)*c;

	uint64_t buckets = file->hashes + sizeof(table) + 8ULL * table.n_filter_words;
	uint64_t chains = buckets + 4ULL * table.n_buckets - 4ULL * table.first_symbol;
	uint64_t first = memory_number(file->memory, buckets + 4ULL * (hash % table.n_buckets), 4);

	/* A chain has its symbols' hashes, and the lowest bit marks its end. */
	for (uint64_t index = first; first && index < first + MAX_CHAIN; index++) {
		uint32_t entry = memory_number(file->memory, chains + 4 * index, 4);

		if ((entry ^ hash) <= 1 && is_named(file, index, name, ret))
			return index;
		if (entry & 1)
			break;
	}
	return 0;
}

uint64_t loaded_file_symbol(const struct loaded_file *file, const char *name)
{
	Elf64_Sym symbol;

	return loaded_file_find(file, name, &symbol) ? file->bias + symbol.st_value : 0;
}
