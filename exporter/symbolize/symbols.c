#include "exporter/symbolize/symbols.h"

#include "exporter/base/sorted.h"

/* How many smaller symbols may lie inside a function, as entry points do in assembly. */
#define MAX_NESTED 16

struct symbol {
	uint64_t address;
	const char *name;
	uint32_t size_bytes;
	bool local;
};

struct symbols {
	GArray *sorted;
};

static void add_table(GArray *all, Elf_Data *table, const Elf_Data *strings)
{
	GElf_Sym entry;

	if (!strings || !strings->d_buf)
		return;

	const char *names = strings->d_buf, *last_nul = memrchr(names, '\0', strings->d_size);

	for (int i = 0; last_nul && gelf_getsym(table, i, &entry); i++) {
		int type = GELF_ST_TYPE(entry.st_info);
		bool is_code = type == STT_FUNC || type == STT_GNU_IFUNC ||
			       (type == STT_NOTYPE && entry.st_size > 0);

		if (!is_code || entry.st_shndx == SHN_UNDEF || entry.st_name >= last_nul - names ||
		    !names[entry.st_name])
			continue;

		struct symbol symbol = {
			.address = entry.st_value,
			.name = names + entry.st_name,
			.size_bytes = MIN(entry.st_size, UINT32_MAX),
			.local = GELF_ST_BIND(entry.st_info) == STB_LOCAL,
		};

		g_array_append_val(all, symbol);
	}
}

static bool add_sections(GArray *all, Elf *elf)
{
	bool found = false;
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		if (!gelf_getshdr(section, &header) ||
		    (header.sh_type != SHT_SYMTAB && header.sh_type != SHT_DYNSYM))
			continue;
		add_table(all, elf_getdata(section, NULL),
			  elf_getdata(elf_getscn(elf, header.sh_link), NULL));
		found = true;
	}
	return found;
}

/* 0 if there is no such entry. */
static uint64_t dynamic_value(const struct elf_file *file, int64_t tag)
{
	GElf_Phdr segment;
	GElf_Dyn entry;

	for (int i = 0; gelf_getphdr(file->elf, i, &segment); i++) {
		if (segment.p_type != PT_DYNAMIC)
			continue;

		Elf_Data *entries =
			elf_file_read(file, segment.p_vaddr, segment.p_filesz, ELF_T_DYN);

		for (int j = 0; gelf_getdyn(entries, j, &entry) && entry.d_tag != DT_NULL; j++)
			if (entry.d_tag == tag)
				return entry.d_un.d_val;
	}
	return 0;
}

static const uint32_t *read_words(const struct elf_file *file, uint64_t address, size_t n_words)
{
	Elf_Data *data = elf_file_read(file, address, n_words * sizeof(uint32_t), ELF_T_WORD);

	return data ? data->d_buf : NULL;
}

/* The symbols are in the order of their buckets, and an odd hash ends each bucket's chain. */
static size_t count_by_gnu_hash(const struct elf_file *file, uint64_t address)
{
	const uint32_t *header = read_words(file, address, 4);

	if (!header)
		return 0;

	size_t n_buckets = header[0], first_hashed = header[1], last = 0;

	address += 4 * sizeof(uint32_t) + gelf_fsize(file->elf, ELF_T_ADDR, header[2], EV_CURRENT);

	const uint32_t *buckets = read_words(file, address, n_buckets), *hash;

	for (size_t i = 0; buckets && i < n_buckets; i++)
		last = MAX(last, buckets[i]);
	if (last < first_hashed)
		return 0;
	address += (n_buckets + last - first_hashed) * sizeof(uint32_t);
	for (; (hash = read_words(file, address, 1)) && *hash % 2 == 0; address += sizeof(*hash))
		last++;
	return last + 1;
}

/* Without section headers, only the dynamic linker's hash tables tell how long .dynsym is. */
static void add_dynamic_segment(GArray *all, const struct elf_file *file)
{
	uint64_t gnu_hash = dynamic_value(file, DT_GNU_HASH), hash = dynamic_value(file, DT_HASH);
	const uint32_t *header = hash ? read_words(file, hash, 2) : NULL;
	size_t count = header ? header[1] : gnu_hash ? count_by_gnu_hash(file, gnu_hash) : 0;

	add_table(all,
		  elf_file_read(file, dynamic_value(file, DT_SYMTAB),
				gelf_fsize(file->elf, ELF_T_SYM, count, EV_CURRENT), ELF_T_SYM),
		  elf_file_read(file, dynamic_value(file, DT_STRTAB), dynamic_value(file, DT_STRSZ),
				ELF_T_BYTE));
}

/*
 * Among aliases, the one that callers write sorts first: exported, with few underscores, and short.
 */
static int compare_symbols(const void *left, const void *right)
{
	const struct symbol *a = left, *b = right;

	return COMPARE(a->address, b->address)				     ?:
		       COMPARE(!a->size_bytes, !b->size_bytes)		     ?:
		       COMPARE(a->local, b->local)			     ?:
		       COMPARE(strspn(a->name, "_"), strspn(b->name, "_"))   ?:
		       COMPARE(strcspn(a->name, "@"), strcspn(b->name, "@")) ?:
		       strcmp(a->name, b->name);
}

struct symbols *symbols_new(struct elf_file *const *files, size_t n_files)
{
	struct symbols *symbols = g_new(struct symbols, 1);
	g_autoptr(GArray) all = g_array_new(false, false, sizeof(struct symbol));

	for (size_t i = 0; i < n_files; i++)
		if (files[i] && !add_sections(all, files[i]->elf))
			add_dynamic_segment(all, files[i]);
	g_array_sort(all, compare_symbols);

	symbols->sorted = g_array_new(false, false, sizeof(struct symbol));
	for (size_t i = 0; i < all->len; i++) {
		const struct symbol *symbol = &g_array_index(all, struct symbol, i);

		if (i == 0 || symbol->address != symbol[-1].address)
			g_array_append_vals(symbols->sorted, symbol, 1);
	}
	return symbols;
}

void symbols_free(struct symbols *symbols)
{
	if (!symbols)
		return;
	g_array_unref(symbols->sorted);
	g_free(symbols);
}

const char *symbols_find(const struct symbols *symbols, uint64_t address)
{
	size_t n_below = sorted_count_up_to(symbols->sorted, address);

	for (size_t i = 1; i <= MIN(n_below, MAX_NESTED); i++) {
		const struct symbol *symbol =
			&g_array_index(symbols->sorted, struct symbol, n_below - i);

		if (address - symbol->address < symbol->size_bytes)
			return symbol->name;
	}
	return NULL;
}

const char *symbols_find_unsized(const struct symbols *symbols, uint64_t start)
{
	const struct symbol *symbol = sorted_floor(symbols->sorted, start);

	return symbol && symbol->address == start && !symbol->size_bytes ? symbol->name : NULL;
}

/* 0 if the address is not in the file's code. */
static uint64_t code_offset(const struct elf_file *file, uint64_t address)
{
	GElf_Phdr segment;

	for (int i = 0; gelf_getphdr(file->elf, i, &segment); i++)
		if (segment.p_type == PT_LOAD && segment.p_flags & PF_X &&
		    address - segment.p_vaddr < segment.p_filesz)
			return address - segment.p_vaddr + segment.p_offset;
	return 0;
}

GVariant *symbols_locate(const struct elf_file *file, const char *const *names)
{
	g_autoptr(GArray) all = g_array_new(false, false, sizeof(struct symbol));
	g_autoptr(GHashTable) wanted = g_hash_table_new(g_str_hash, g_str_equal);
	GVariantBuilder extents;

	if (!add_sections(all, file->elf))
		add_dynamic_segment(all, file);
	for (const char *const *name = names; *name; name++)
		g_hash_table_insert(wanted, (char *)*name, NULL);
	for (size_t i = 0; i < all->len; i++) {
		struct symbol *symbol = &g_array_index(all, struct symbol, i);

		if (g_hash_table_contains(wanted, symbol->name))
			g_hash_table_insert(wanted, (char *)symbol->name, symbol);
	}

	g_variant_builder_init(&extents, G_VARIANT_TYPE("a(tt)"));
	for (const char *const *name = names; *name; name++) {
		const struct symbol *symbol = g_hash_table_lookup(wanted, *name);

		g_variant_builder_add(&extents, "(tt)",
				      symbol ? code_offset(file, symbol->address) : 0,
				      (uint64_t)(symbol ? symbol->size_bytes : 0));
	}
	return g_variant_builder_end(&extents);
}
