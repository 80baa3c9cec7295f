/*
 * Reading /proc/kallsyms takes tenths of a second, while listing the modules and BPF programs is
 * cheap. So a module's symbols are trusted for as long as it is listed at the same address, and
 * kallsyms is read again only when a sample lands in a new module. BPF programs come and go far
 * more often, so their names come from the bpf() system call instead.
 */
#include "exporter/symbolize/kernel_symbols.h"

#include <elf.h>

#include "exporter/base/clock.h"
#include "exporter/base/elf_file.h"
#include "exporter/base/log.h"
#include "exporter/symbolize/demangle.h"
#include "exporter/symbolize/kallsyms.h"
#include "exporter/symbolize/loaded_code.h"

#define LIST_INTERVAL_NS (100 * NS_PER_MS)
#define READ_INTERVAL_NS (5 * NS_PER_SECOND)
#define MAX_CACHED 8192

struct kernel_symbols {
	char *procfs, *build_id;
	GThread *reading;	  /* the first read, which overlaps loading the probes */
	struct kallsyms *symbols; /* use await_kallsyms() */
	GArray *loaded_at_read;	  /* when the symbols were read */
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

static struct frame *kernel_frame_new(const struct kernel_symbols *kernel, const char *function)
{
	return frame_new(FRAME_KIND_KERNEL, KERNEL_MAPPING, kernel->build_id, 0,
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

static struct kallsyms *await_kallsyms(struct kernel_symbols *kernel)
{
	if (kernel->reading)
		kernel->symbols = g_thread_join(g_steal_pointer(&kernel->reading));
	return kernel->symbols;
}

static void read_symbols_again(struct kernel_symbols *kernel)
{
	g_array_unref(kernel->loaded_at_read);
	kernel->loaded_at_read = g_array_ref(kernel->loaded_now);
	kallsyms_free(await_kallsyms(kernel));
	kernel->symbols = read_symbols(kernel->procfs);
	g_hash_table_remove_all(kernel->cache);
}

struct kernel_symbols *kernel_symbols_new(const char *procfs, const char *sysfs)
{
	struct kernel_symbols *kernel = g_new0(struct kernel_symbols, 1);

	kernel->procfs = g_strdup(procfs);
	kernel->build_id = read_build_id(sysfs);
	kernel->unknown = kernel_frame_new(kernel, FRAME_UNNAMED_KERNEL);
	kernel->cache = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)frame_unref);
	kernel->loaded_now = loaded_code_list(procfs);
	kernel->loaded_at_read = g_array_ref(kernel->loaded_now);
	kernel->reading = g_thread_new("kallsyms", read_symbols, kernel->procfs);
	return kernel;
}

void kernel_symbols_free(struct kernel_symbols *kernel)
{
	if (!kernel)
		return;
	kallsyms_free(await_kallsyms(kernel));
	g_array_unref(kernel->loaded_at_read);
	g_array_unref(kernel->loaded_now);
	g_hash_table_unref(kernel->cache);
	frame_unref(kernel->unknown);
	g_free(kernel->procfs);
	g_free(kernel->build_id);
	g_free(kernel);
}

static const struct loaded_code *code_at(struct kernel_symbols *kernel, uint64_t address)
{
	if (clock_monotonic_ns() >= kernel->next_list_ns) {
		g_array_unref(kernel->loaded_now);
		kernel->loaded_now = loaded_code_list(kernel->procfs);
		kernel->next_list_ns = clock_monotonic_ns() + LIST_INTERVAL_NS;
	}
	return loaded_code_at(kernel->loaded_now, address);
}

/*
 * Rereads kallsyms if the module is new and a read is due. Returns whether its symbols are current.
 */
static bool refresh_for_module(struct kernel_symbols *kernel, const struct loaded_code *module)
{
	const struct loaded_code *then = loaded_code_at(kernel->loaded_at_read, module->start);
	int64_t now_ns = clock_monotonic_ns();

	if (then && then->start == module->start && then->end == module->end &&
	    then->identity == module->identity)
		return true;
	if (now_ns < kernel->next_read_ns)
		return false;
	read_symbols_again(kernel);
	kernel->next_read_ns = now_ns + READ_INTERVAL_NS;
	return true;
}

/* Returns NULL if the address has no symbol. `code` is NULL for vmlinux. */
static char *function_at(struct kernel_symbols *kernel, uint64_t address,
			 const struct loaded_code *code)
{
	struct kallsym symbol;

	if (code && code->is_bpf)
		return loaded_code_bpf_name(code);
	if (!kallsyms_find_address(await_kallsyms(kernel), address, &symbol) ||
	    (code && symbol.start < code->start))
		return NULL;
	return symbol_demangle(symbol.name);
}

static struct frame *look_up(struct kernel_symbols *kernel, uint64_t address,
			     const struct loaded_code *code)
{
	gpointer key = GSIZE_TO_POINTER(code && code->is_bpf ? code->identity : address);
	struct frame *frame = g_hash_table_lookup(kernel->cache, key);

	if (frame)
		return frame;

	g_autofree char *function = function_at(kernel, address, code);

	frame = function ? kernel_frame_new(kernel, function) : frame_ref(kernel->unknown);
	if (g_hash_table_size(kernel->cache) >= MAX_CACHED)
		g_hash_table_remove_all(kernel->cache);
	g_hash_table_insert(kernel->cache, key, frame);
	return frame;
}

bool kernel_symbols_in_vmlinux(struct kernel_symbols *kernel, uint64_t address)
{
	return kallsyms_in_vmlinux(await_kallsyms(kernel), address);
}

struct frame *kernel_symbols_frame(struct kernel_symbols *kernel, uint64_t address)
{
	if (kernel_symbols_in_vmlinux(kernel, address))
		return frame_ref(look_up(kernel, address, NULL));

	const struct loaded_code *code = code_at(kernel, address);
	bool known = code && (code->is_bpf || refresh_for_module(kernel, code));

	return frame_ref(known ? look_up(kernel, address, code) : kernel->unknown);
}

bool kernel_symbols_find_range(struct kernel_symbols *kernel, const char *function,
			       uint64_t *ret_start, uint64_t *ret_end)
{
	struct kallsym symbol;

	if (!kallsyms_has_addresses(await_kallsyms(kernel)) ||
	    !kallsyms_find_name(await_kallsyms(kernel), function, &symbol))
		return false;
	*ret_start = symbol.start;
	*ret_end = symbol.end;
	return true;
}

char *kernel_symbols_find_name(struct kernel_symbols *kernel, const char *function)
{
	struct kallsym symbol;

	return kallsyms_find_name(await_kallsyms(kernel), function, &symbol) ?
		       g_strdup(symbol.name) :
		       NULL;
}
