#include "exporter/symbolize/binary.h"

#include <elfutils/libdwelf.h>
#include <isa-l/crc.h>

#include "exporter/symbolize/demangle.h"
#include "exporter/symbolize/dwarf_index.h"
#include "exporter/symbolize/plt.h"
#include "exporter/unwind/go.h"
#include "exporter/unwind/table.h"

enum {
	MAPPED,
	MINI_DEBUG_INFO,
	DEBUG,
	SUPPLEMENT,
	N_FILES
};

struct binary {
	struct elf_file *files[N_FILES];
	char *build_id;
	struct debug_finder finder;
	bool use_dwarf, lacks_debug_file;
	struct go_tables *go;

	/* Each of these is loaded when it is first needed. */
	struct symbols *symbols;
	Dwarf *dwarf, *supplement;
	struct dwarf_index *dwarf_index;
	struct function_ranges *ranges;

	char *last_name;
};

int binary_new(int fd, bool use_dwarf, struct debug_finder finder, struct binary **ret,
	       struct error *err)
{
	struct elf_file *file;

	int r = elf_file_map(fd, &file, err);
	if (r < 0)
		return r;

	*ret = g_new(struct binary, 1);
	**ret = (struct binary){
		.files[MAPPED] = file,
		.build_id = elf_file_build_id(file),
		.finder = finder,
		.use_dwarf = use_dwarf,
		.go = go_tables_new(file->elf),
	};
	return 0;
}

void binary_free(struct binary *binary)
{
	if (!binary)
		return;
	g_clear_pointer(&binary->ranges, function_ranges_free);
	g_clear_pointer(&binary->go, go_tables_free);
	dwarf_index_free(binary->dwarf_index);
	dwarf_end(binary->dwarf);
	dwarf_end(binary->supplement);
	symbols_free(binary->symbols);
	for (int i = 0; i < N_FILES; i++)
		elf_file_free(binary->files[i]);
	g_free(binary->build_id);
	g_free(binary->last_name);
	g_free(binary);
}

const char *binary_build_id(const struct binary *binary)
{
	return binary->build_id;
}

bool binary_lacks_debug_file(const struct binary *binary)
{
	return binary->lacks_debug_file;
}

void binary_release_pages(const struct binary *binary)
{
	for (int i = 0; i < N_FILES; i++)
		elf_file_release_pages(binary->files[i]);
}

static bool matches_query(const struct elf_file *file, const struct debug_query *query,
			  uint32_t crc)
{
	g_autofree char *build_id = elf_file_build_id(file);

	/* A link can lead back to the stripped file itself. */
	if (!query->supplement && !has_dwarf(file) && !elf_file_section(file, ".symtab"))
		return false;
	if (*query->build_id)
		return g_str_equal(build_id, query->build_id);
	return crc32_gzip_refl(0, (const uint8_t *)file->image, file->size_bytes) == crc;
}

static struct elf_file *query_finder(struct binary *binary, const struct debug_query *query,
				     uint32_t crc)
{
	AUTO_MESSAGE struct message candidates = {};
	struct error ignored;

	binary->finder.find(binary->finder.context, query, &candidates);
	for (size_t i = 0; i < candidates.n_fds; i++) {
		AUTO(elf_file_free) struct elf_file *file = NULL;

		if (elf_file_map(candidates.fds[i], &file, &ignored) == 0 &&
		    matches_query(file, query, crc))
			return g_steal_pointer(&file);
	}
	return NULL;
}

static struct elf_file *find_file(struct binary *binary, struct debug_query query, uint32_t crc)
{
	struct elf_file *file = query_finder(binary, &query, crc);

	query.remote = true;
	if (!file)
		file = query_finder(binary, &query, crc);
	binary->lacks_debug_file |= !file;
	return file;
}

static void load_debug_file(struct binary *binary)
{
	GElf_Word crc = 0;
	const char *link = dwelf_elf_gnu_debuglink(binary->files[MAPPED]->elf, &crc);
	struct debug_query query = { .build_id = binary->build_id, .link = link ?: "" };

	binary->files[DEBUG] = find_file(binary, query, crc);
}

static void load_supplement(struct binary *binary)
{
	struct debug_query query = { .supplement = true };
	const void *id;
	ssize_t id_bytes = dwelf_dwarf_gnu_debugaltlink(binary->dwarf, &query.link, &id);

	if (id_bytes <= 0)
		return;

	g_autofree char *build_id = build_id_format(id, id_bytes);

	query.build_id = build_id;
	binary->files[SUPPLEMENT] = find_file(binary, query, 0);
	if (binary->files[SUPPLEMENT])
		binary->supplement = dwarf_open(binary->files[SUPPLEMENT]);
	if (binary->supplement)
		dwarf_setalt(binary->dwarf, binary->supplement);
}

static void load_symbols(struct binary *binary)
{
	struct elf_file **files = binary->files;

	if (!has_dwarf(files[MAPPED]))
		load_debug_file(binary);
	if (!files[DEBUG])
		files[MINI_DEBUG_INFO] = elf_file_mini_debug_info(files[MAPPED]);
	binary->symbols = symbols_new(files, SUPPLEMENT);

	if (binary->use_dwarf)
		binary->dwarf = dwarf_open(files[DEBUG] ?: files[MAPPED]);
	if (binary->dwarf) {
		load_supplement(binary);
		binary->dwarf_index = dwarf_index_new(binary->dwarf);
	}
}

/*
 * Returns the name from the symbol tables. If there is none, it returns NULL and sets `ret_start`
 * to the function's start, if that is known.
 */
static char *symbol_at(struct binary *binary, uint64_t address, uint64_t *ret_start)
{
	const char *symbol = symbols_find(binary->symbols, address);

	if (symbol)
		return symbol_demangle(symbol);

	symbol = plt_target(binary->files[MAPPED], binary->symbols, address);
	if (symbol) {
		g_autofree char *target = symbol_demangle(symbol);

		return g_strconcat(target, "@plt", NULL);
	}

	if (!binary->ranges)
		binary->ranges = function_ranges_new(binary->files[MAPPED]->elf);
	if (!function_ranges_find(binary->ranges, address, ret_start))
		return NULL;

	/* Assembly often gives a function a symbol, but no size. */
	symbol = symbols_find_unsized(binary->symbols, *ret_start);
	return symbol ? symbol_demangle(symbol) : NULL;
}

static void symbolize_native(struct binary *binary, uint64_t address, struct binary_frame *frame)
{
	uint64_t start = address;

	if (!binary->symbols)
		load_symbols(binary);
	if (binary->dwarf_index)
		frame->n_lines =
			dwarf_index_symbolize(binary->dwarf_index, address, frame->lines, BINARY_MAX_LINES) ?:
				1;

	/* The symbol wins over DWARF, so that a function has one name with or without it. */
	g_free(binary->last_name);
	binary->last_name = symbol_at(binary, address, &start);
	if (binary->last_name)
		frame->lines[frame->n_lines - 1].function = binary->last_name;
	frame->start -= address - start;
}

void binary_symbolize(struct binary *binary, uint64_t offset, struct binary_frame *ret)
{
	uint64_t address;

	*ret = (struct binary_frame){ .start = offset, .n_lines = 1 };
	if (!elf_file_address(binary->files[MAPPED], offset, &address))
		return;

	size_t n_lines = binary->go ? go_tables_symbolize(binary->go, address, ret->lines,
							  BINARY_MAX_LINES) :
				      0;

	if (n_lines > 0)
		ret->n_lines = n_lines;
	else
		symbolize_native(binary, address, ret);
}
