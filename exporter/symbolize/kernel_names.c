/*
 * Reading /proc/kallsyms takes tenths of a second, while listing the modules and BPF programs is
 * cheap. So a module's names are trusted for as long as it is listed at its address, and the
 * symbols are read again only when a sample lands in a new one. BPF programs come and go far more
 * often, and are asked for their own names.
 */
#include "exporter/symbolize/kernel_names.h"

#include <elf.h>

#include "exporter/base/clock.h"
#include "exporter/base/log.h"
#include "exporter/symbolize/demangle.h"
#include "exporter/symbolize/kallsyms.h"
#include "exporter/symbolize/loaded_code.h"
#include "exporter/worker/elf_file.h"

#define LIST_INTERVAL_NS (100 * NS_PER_MS)
#define READ_INTERVAL_NS (5 * NS_PER_SECOND)
#define MAX_CACHED 8192

struct kernel_names {
	char *procfs, *build_id;
	GThread *reading;	  /* the first time, so that the probes are loaded meanwhile */
	struct kallsyms *symbols; /* use symbols_of() */
	GArray *loaded_then;	  /* when the symbols were read */
	GArray *loaded_now;
	int64_t next_list_ns, next_read_ns;
	GHashTable *cache; /* frames, by their addresses or by a BPF function's identity */
	struct frame *unknown;
};

static char *read_build_id(const char *sysfs)
{
	g_autofree char *path = g_build_filename(sysfs, "kernel/notes", NULL), *notes = NULL;
	size_t size_bytes = 0;
	Elf64_Nhdr note;

	g_file_get_contents(path, &notes, &size_bytes, NULL);
	for (size_t at = 0; at + sizeof(note) <= size_bytes;) {
		memcpy(&note, notes + at, sizeof(note));

		size_t name = at + sizeof(note), content = name + (note.n_namesz + 3UL) / 4 * 4;

		at = content + (note.n_descsz + 3UL) / 4 * 4;
		if (at <= size_bytes && note.n_type == NT_GNU_BUILD_ID &&
		    g_str_equal(notes + name, ELF_NOTE_GNU))
			return build_id_format((const uint8_t *)notes + content, note.n_descsz);
	}
	return g_strdup("");
}

static struct frame *frame_of(const struct kernel_names *names, const char *function)
{
	return frame_new(FRAME_KIND_KERNEL, KERNEL_MAPPING, names->build_id, 0,
			 &(struct frame_line){ .function = function }, 1);
}

static gpointer read_symbols(gpointer procfs)
{
	g_autofree char *path = g_build_filename(procfs, "kallsyms", NULL);
	struct kallsyms *symbols = kallsyms_read(path);

	if (!kallsyms_has_addresses(symbols))
		log_warn(
			"kernel frames have no names, because %s shows no addresses: grant CAP_SYSLOG, and set kernel.kptr_restrict below 2",
			path);
	return symbols;
}

static struct kallsyms *symbols_of(struct kernel_names *names)
{
	if (names->reading)
		names->symbols = g_thread_join(g_steal_pointer(&names->reading));
	return names->symbols;
}

static void read_symbols_again(struct kernel_names *names)
{
	g_array_unref(names->loaded_then);
	names->loaded_then = g_array_ref(names->loaded_now);
	kallsyms_free(symbols_of(names));
	names->symbols = read_symbols(names->procfs);
	g_hash_table_remove_all(names->cache);
}

struct kernel_names *kernel_names_new(const char *procfs, const char *sysfs)
{
	struct kernel_names *names = g_new0(struct kernel_names, 1);

	names->procfs = g_strdup(procfs);
	names->build_id = read_build_id(sysfs);
	names->unknown = frame_of(names, FRAME_UNNAMED_KERNEL);
	names->cache = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)frame_unref);
	names->loaded_now = loaded_code_list(procfs);
	names->loaded_then = g_array_ref(names->loaded_now);
	names->reading = g_thread_new("kallsyms", read_symbols, names->procfs);
	return names;
}

void kernel_names_free(struct kernel_names *names)
{
	if (!names)
		return;
	kallsyms_free(symbols_of(names));
	g_array_unref(names->loaded_then);
	g_array_unref(names->loaded_now);
	g_hash_table_unref(names->cache);
	frame_unref(names->unknown);
	g_free(names->procfs);
	g_free(names->build_id);
	g_free(names);
}

static const struct loaded_code *code_at(struct kernel_names *names, uint64_t address)
{
	if (clock_monotonic_ns() >= names->next_list_ns) {
		g_array_unref(names->loaded_now);
		names->loaded_now = loaded_code_list(names->procfs);
		names->next_list_ns = clock_monotonic_ns() + LIST_INTERVAL_NS;
	}
	return loaded_code_at(names->loaded_now, address);
}

/* Returns whether the symbols are, or could now be brought, up to date for a module. */
static bool know_module(struct kernel_names *names, const struct loaded_code *module)
{
	const struct loaded_code *then = loaded_code_at(names->loaded_then, module->start);
	int64_t now_ns = clock_monotonic_ns();

	if (then && then->start == module->start && then->end == module->end &&
	    then->identity == module->identity)
		return true;
	if (now_ns < names->next_read_ns)
		return false;
	read_symbols_again(names);
	names->next_read_ns = now_ns + READ_INTERVAL_NS;
	return true;
}

/* NULL if it has no name. `code` is NULL for the kernel proper. */
static char *function_at(struct kernel_names *names, uint64_t address,
			 const struct loaded_code *code)
{
	struct kallsym symbol;

	if (code && code->is_bpf)
		return loaded_code_bpf_name(code);
	if (!kallsyms_at(symbols_of(names), address, &symbol) ||
	    (code && symbol.start < code->start))
		return NULL;
	return symbol_demangle(symbol.name);
}

static struct frame *look_up(struct kernel_names *names, uint64_t address,
			     const struct loaded_code *code)
{
	gpointer key = GSIZE_TO_POINTER(code && code->is_bpf ? code->identity : address);
	struct frame *frame = g_hash_table_lookup(names->cache, key);

	if (frame)
		return frame;

	g_autofree char *function = function_at(names, address, code);

	frame = function ? frame_of(names, function) : frame_ref(names->unknown);
	if (g_hash_table_size(names->cache) >= MAX_CACHED)
		g_hash_table_remove_all(names->cache);
	g_hash_table_insert(names->cache, key, frame);
	return frame;
}

bool kernel_names_is_proper(struct kernel_names *names, uint64_t address)
{
	return kallsyms_is_in_kernel(symbols_of(names), address);
}

struct frame *kernel_names_frame(struct kernel_names *names, uint64_t address)
{
	if (kernel_names_is_proper(names, address))
		return frame_ref(look_up(names, address, NULL));

	const struct loaded_code *code = code_at(names, address);
	bool known = code && (code->is_bpf || know_module(names, code));

	return frame_ref(known ? look_up(names, address, code) : names->unknown);
}

bool kernel_names_range(struct kernel_names *names, const char *function, uint64_t *ret_start,
			uint64_t *ret_end)
{
	struct kallsym symbol;

	if (!kallsyms_has_addresses(symbols_of(names)) ||
	    !kallsyms_named(symbols_of(names), function, &symbol))
		return false;
	*ret_start = symbol.start;
	*ret_end = symbol.end;
	return true;
}

char *kernel_names_symbol(struct kernel_names *names, const char *function)
{
	struct kallsym symbol;

	return kallsyms_named(symbols_of(names), function, &symbol) ? g_strdup(symbol.name) : NULL;
}
