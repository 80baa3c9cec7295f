#include "exporter/symbolize/dwarf_index.h"

#include <dwarf.h>

#include "exporter/base/sorted.h"
#include "exporter/symbolize/demangle.h"

#define INFLATED_MAX_BYTES (192 << 20)
#define MAX_DEPTH 256

/* An address range that belongs to a compilation unit or a function. */
struct range {
	uint64_t start, end;
	Dwarf_Off die;
};

struct dwarf_index {
	Dwarf *dwarf;
	GArray *units;	       /* of struct range */
	GHashTable *functions; /* from a unit's Dwarf_CU to its array of struct range */
	GStringChunk *strings;
};

bool has_dwarf(const struct elf_file *file)
{
	return elf_file_section(file, ".debug_info") || elf_file_section(file, ".zdebug_info");
}

static bool is_needed(const char *section)
{
	static const char *const needed[] = {
		"abbrev", "addr",     "aranges", "info",	"line", "line_str",
		"ranges", "rnglists", "str",	 "str_offsets", NULL,
	};

	return g_strv_contains(needed, strchr(section, '_') + 1);
}

Dwarf *dwarf_open(const struct elf_file *file)
{
	uint64_t inflated_bytes = 0;
	GElf_Chdr compression;
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
		if (!gelf_getshdr(section, &header))
			return NULL;

		const char *name = elf_file_section_name(file, &header);

		if (!g_str_has_prefix(name, ".debug_") && !g_str_has_prefix(name, ".zdebug_"))
			continue;
		if (!is_needed(name)) {
			/* libdw inflates every section that it sees, so hide the rest. */
			header.sh_type = SHT_NOBITS;
			gelf_update_shdr(section, &header);
		} else if (gelf_getchdr(section, &compression)) {
			inflated_bytes += MIN(compression.ch_size, UINT32_MAX);
		}
	}
	if (inflated_bytes > INFLATED_MAX_BYTES)
		return NULL;
	return dwarf_begin_elf(file->elf, DWARF_C_READ, NULL);
}

static void add_range(GArray *ranges, struct range range)
{
	/* The linker gives discarded code an address at the very bottom or top. */
	if (range.start > 1 && range.start < range.end)
		g_array_append_val(ranges, range);
}

static void add_ranges_of(GArray *ranges, Dwarf_Die *die)
{
	Dwarf_Addr base, start, end;

	for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;)
		add_range(ranges, (struct range){ start, end, dwarf_dieoffset(die) });
}

static bool find_die(Dwarf *dwarf, GArray *ranges, uint64_t address, Dwarf_Die *ret)
{
	const struct range *range = sorted_floor(ranges, address);

	return range && address < range->end && dwarf_offdie(dwarf, range->die, ret);
}

/* .debug_aranges saves parsing each unit's first entry, but it omits the units that clang made. */
static GArray *index_units(Dwarf *dwarf)
{
	GArray *units = g_array_new(false, false, sizeof(struct range));
	g_autoptr(GHashTable) listed = g_hash_table_new(NULL, NULL);
	Dwarf_Aranges *aranges;
	size_t n_aranges;
	Dwarf_Die die;

	if (dwarf_getaranges(dwarf, &aranges, &n_aranges) != 0)
		n_aranges = 0;
	for (size_t i = 0; i < n_aranges; i++) {
		Dwarf_Word start, length, offset;

		if (dwarf_getarangeinfo(dwarf_onearange(aranges, i), &start, &length, &offset) != 0)
			continue;
		add_range(units, (struct range){ start, start + length, offset });
		g_hash_table_add(listed, GSIZE_TO_POINTER(offset));
	}
	for (Dwarf_CU *cu = NULL; dwarf_get_units(dwarf, cu, &cu, NULL, NULL, &die, NULL) == 0;)
		if (!g_hash_table_contains(listed, GSIZE_TO_POINTER(dwarf_dieoffset(&die))))
			add_ranges_of(units, &die);
	g_array_sort(units, sorted_compare);
	return units;
}

static bool is_naming_scope(int tag)
{
	return tag == DW_TAG_namespace || tag == DW_TAG_module || tag == DW_TAG_class_type ||
	       tag == DW_TAG_structure_type || tag == DW_TAG_union_type ||
	       tag == DW_TAG_enumeration_type || tag == DW_TAG_subprogram;
}

static void add_functions(GArray *functions, Dwarf_Die *parent, int depth)
{
	Dwarf_Die die;

	if (depth == MAX_DEPTH || dwarf_child(parent, &die) != 0)
		return;
	do {
		int tag = dwarf_tag(&die);

		if (tag == DW_TAG_subprogram)
			add_ranges_of(functions, &die);
		if (is_naming_scope(tag) || tag == DW_TAG_lexical_block)
			add_functions(functions, &die, depth + 1);
	} while (dwarf_siblingof(&die, &die) == 0);
}

static GArray *functions_of(struct dwarf_index *index, Dwarf_Die *unit)
{
	GArray *functions = g_hash_table_lookup(index->functions, unit->cu);

	if (functions)
		return functions;
	functions = g_array_new(false, false, sizeof(struct range));
	add_functions(functions, unit, 0);
	g_array_sort(functions, sorted_compare);
	g_hash_table_insert(index->functions, unit->cu, functions);
	return functions;
}

struct dwarf_index *dwarf_index_new(Dwarf *dwarf)
{
	struct dwarf_index *index = g_new(struct dwarf_index, 1);

	index->dwarf = dwarf;
	index->units = index_units(dwarf);
	index->functions = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
	index->strings = g_string_chunk_new(4096);
	return index;
}

void dwarf_index_free(struct dwarf_index *index)
{
	if (!index)
		return;
	g_array_unref(index->units);
	g_hash_table_unref(index->functions);
	g_string_chunk_free(index->strings);
	g_free(index);
}

static const char *string_of(Dwarf_Die *die, int attribute)
{
	Dwarf_Attribute value;

	return dwarf_formstring(dwarf_attr_integrate(die, attribute, &value));
}

static Dwarf_Word number_of(Dwarf_Die *die, int attribute)
{
	Dwarf_Attribute value;
	Dwarf_Word number;

	return dwarf_formudata(dwarf_attr(die, attribute, &value), &number) == 0 ? number : 0;
}

/* An inlined instance refers to its definition, and that to the declaration in its class. */
static Dwarf_Die declaration_of(Dwarf_Die die)
{
	Dwarf_Attribute reference;

	for (int i = 0; i < MAX_DEPTH; i++)
		if (!(dwarf_attr(&die, DW_AT_abstract_origin, &reference) ||
		      dwarf_attr(&die, DW_AT_specification, &reference)) ||
		    !dwarf_formref_die(&reference, &die))
			break;
	return die;
}

/* A DIE has no link to its parent, but lies between its parent and the parent's next sibling. */
static bool step_towards(Dwarf_Die *scope, const Dwarf_Die *target)
{
	Dwarf_Die next;

	if (dwarf_child(scope, scope) != 0)
		return false;
	while (dwarf_siblingof(scope, &next) == 0 && next.addr <= target->addr)
		*scope = next;
	return scope->addr < target->addr;
}

static char *qualified_name(Dwarf_Die *function, const char *name)
{
	Dwarf_Die declaration = declaration_of(*function), scope;
	GString *qualified = g_string_new(NULL);

	dwarf_diecu(&declaration, &scope, NULL, NULL);
	for (int i = 0; i < MAX_DEPTH && step_towards(&scope, &declaration); i++) {
		int tag = dwarf_tag(&scope);
		const char *unnamed =
			tag == DW_TAG_namespace ? "(anonymous namespace)" : "{unnamed}";

		if (is_naming_scope(tag))
			g_string_append_printf(qualified, "%s::", dwarf_diename(&scope) ?: unnamed);
	}
	return g_string_free(g_string_append(qualified, name), false);
}

static bool is_c(Dwarf_Die *unit)
{
	int language = dwarf_srclang(unit);

	return language == DW_LANG_C89 || language == DW_LANG_C99 || language == DW_LANG_C11;
}

static const char *function_name(struct dwarf_index *index, Dwarf_Die *unit, Dwarf_Die *function)
{
	const char *symbol = string_of(function, DW_AT_linkage_name) ?:
				     string_of(function, DW_AT_MIPS_linkage_name);
	const char *name = dwarf_diename(function);
	g_autofree char *built = NULL;

	/* GCC gives no symbol to C++ functions that are private to their file. */
	if (symbol && (g_str_has_prefix(symbol, "_Z") || g_str_has_prefix(symbol, "_R")))
		built = symbol_demangle(symbol);
	else if (name && !is_c(unit))
		built = qualified_name(function, name);
	return built ? g_string_chunk_insert_const(index->strings, built) : name;
}

static const char *source_path(struct dwarf_index *index, Dwarf_Die *unit, const char *file)
{
	const char *directory = string_of(unit, DW_AT_comp_dir);

	if (!file || *file == '/' || !directory || *directory != '/')
		return file;

	g_autofree char *path = g_canonicalize_filename(file, directory);

	return g_string_chunk_insert_const(index->strings, path);
}

static struct frame_line location_of_address(struct dwarf_index *index, Dwarf_Die *unit,
					     uint64_t address)
{
	Dwarf_Line *row = dwarf_getsrc_die(unit, address);
	int line;

	if (dwarf_lineno(row, &line) != 0)
		return (struct frame_line){};
	return (struct frame_line){
		.file = source_path(index, unit, dwarf_linesrc(row, NULL, NULL)), .line = line
	};
}

static struct frame_line location_of_call(struct dwarf_index *index, Dwarf_Die *unit,
					  Dwarf_Die *call)
{
	const char *file = NULL;
	Dwarf_Files *files;

	if (dwarf_hasattr(call, DW_AT_call_file) && dwarf_getsrcfiles(unit, &files, NULL) == 0)
		file = dwarf_filesrc(files, number_of(call, DW_AT_call_file), NULL, NULL);
	return (struct frame_line){ .file = source_path(index, unit, file),
				    .line = number_of(call, DW_AT_call_line) };
}

static uint32_t start_line(Dwarf_Die *function)
{
	int line;

	return dwarf_decl_line(function, &line) == 0 ? line : 0;
}

/* Finds the inlined call directly within `scope` that holds the address. */
static bool find_call(Dwarf_Die *scope, uint64_t address, int depth, Dwarf_Die *ret)
{
	Dwarf_Die die;

	if (depth == MAX_DEPTH || dwarf_child(scope, &die) != 0)
		return false;
	do {
		int tag = dwarf_tag(&die);

		if (tag == DW_TAG_inlined_subroutine && dwarf_haspc(&die, address) > 0) {
			*ret = die;
			return true;
		}
		/* A block's own ranges can be missing, or leave out code that is inlined in it. */
		if (tag == DW_TAG_lexical_block && find_call(&die, address, depth + 1, ret))
			return true;
	} while (dwarf_siblingof(&die, &die) == 0);
	return false;
}

size_t dwarf_index_symbolize(struct dwarf_index *index, uint64_t address,
			     struct frame_line *ret_lines, size_t max_lines)
{
	Dwarf_Die unit, chain[MAX_DEPTH];
	size_t depth = 0, n_lines = 0;

	if (!find_die(index->dwarf, index->units, address, &unit))
		return 0;

	struct frame_line line = location_of_address(index, &unit, address);

	if (find_die(index->dwarf, functions_of(index, &unit), address, &chain[0])) {
		while (depth + 1 < MAX_DEPTH &&
		       find_call(&chain[depth], address, 0, &chain[depth + 1]))
			depth++;
		for (; depth > 0; depth--) {
			line.function = function_name(index, &unit, &chain[depth]);
			line.start_line = start_line(&chain[depth]);
			if (line.function && *line.function && n_lines + 1 < max_lines)
				ret_lines[n_lines++] = line;
			line = location_of_call(index, &unit, &chain[depth]);
		}
		line.function = function_name(index, &unit, &chain[0]);
		line.start_line = start_line(&chain[0]);
	}
	ret_lines[n_lines++] = line;
	return n_lines;
}
