#include "exporter/runtimes/thread_context.h"

#include <fcntl.h>
#include <limits.h>

#include "exporter/base/cleanup.h"
#include "exporter/runtimes/loaded_file.h"
#include "exporter/runtimes/procfs.h"

#define MAX_FILES_IN_PROCESS 1024
#define MAX_RELOCATIONS (1 << 20)
#define MAX_MODULE 4096
#define MAX_TLS_BYTES (16 << 20)

#ifdef UNWIND_ARM64
#define RELOCATION_DESCRIPTOR R_AARCH64_TLSDESC
#define RELOCATION_OFFSET R_AARCH64_TLS_TPREL
#define RELOCATION_MODULE R_AARCH64_TLS_DTPMOD
#define VECTOR_OFFSET(has_musl) ((has_musl) ? -8 : 0)
#else
#define RELOCATION_DESCRIPTOR R_X86_64_TLSDESC
#define RELOCATION_OFFSET R_X86_64_TPOFF64
#define RELOCATION_MODULE R_X86_64_DTPMOD64
#define VECTOR_OFFSET(has_musl) 8
#endif

/* The program's own block is next to the thread pointer, as each architecture's ABI says. */
static int64_t program_block_offset(const Elf64_Phdr *tls)
{
	uint64_t mask = MAX(tls->p_align, 1) - 1;

#ifdef UNWIND_ARM64
	return 16 + ((tls->p_vaddr - 16) & mask);
#else
	return -(tls->p_memsz + (-(tls->p_vaddr + tls->p_memsz) & mask));
#endif
}

static bool is_offset(int64_t word)
{
	return word && word > -MAX_TLS_BYTES && word < MAX_TLS_BYTES;
}

/* At `address` are a module's index and an offset in its block. */
static bool place_in_module(const struct memory *memory, uint64_t address, bool has_musl,
			    struct thread_context_place *ret)
{
	uint64_t words[2];

	if (!memory_read_all(memory, address, words, sizeof(words)) || !words[0] ||
	    words[0] > MAX_MODULE || words[1] >= MAX_TLS_BYTES)
		return false;
	*ret = (struct thread_context_place){
		.module = words[0],
		.offset = words[1],
		.vector_offset = VECTOR_OFFSET(has_musl),
		.entry_bytes = has_musl ? 8 : 16,
		.length_offset = has_musl ? 0 : 16,
	};
	return true;
}

/* The loader has written the answer where the library's own code looks for it. */
static bool follow_relocation(const struct loaded_file *loaded, const Elf64_Rela *relocation,
			      bool has_musl, struct thread_context_place *ret)
{
	uint64_t address = loaded->bias + relocation->r_offset;
	uint32_t type = ELF64_R_TYPE(relocation->r_info);

	if (type == RELOCATION_MODULE)
		return place_in_module(loaded->memory, address, has_musl, ret);
	if (type != RELOCATION_OFFSET && type != RELOCATION_DESCRIPTOR)
		return false;

	/* A descriptor is a function and its argument, which is an offset or else an address. */
	int64_t word =
		memory_number(loaded->memory, address + (type == RELOCATION_OFFSET ? 0 : 8), 8);

	*ret = (struct thread_context_place){ .offset = word };
	return is_offset(word) || (type == RELOCATION_DESCRIPTOR &&
				   place_in_module(loaded->memory, word, has_musl, ret));
}

static bool find_by_relocation(const struct loaded_file *loaded, struct address_range table,
			       uint64_t symbol, bool has_musl, struct thread_context_place *ret)
{
	Elf64_Rela batch[128];
	uint64_t left = MIN((table.end - table.start) / sizeof(*batch), MAX_RELOCATIONS);

	for (uint64_t at = table.start, n; left; left -= n, at += sizeof(batch)) {
		n = MIN(left, G_N_ELEMENTS(batch));
		if (!memory_read_all(loaded->memory, at, batch, n * sizeof(*batch)))
			return false;
		for (uint64_t i = 0; i < n; i++)
			if (ELF64_R_SYM(batch[i].r_info) == symbol &&
			    follow_relocation(loaded, &batch[i], has_musl, ret))
				return true;
	}
	return false;
}

bool thread_context_find_in_file(const struct memory *memory, const struct context_file *file,
				 struct thread_context_place *ret)
{
	struct loaded_file loaded = loaded_file_at(memory, file->base);
	Elf64_Sym symbol;
	uint64_t index =
		loaded.tls.p_memsz ? loaded_file_find(&loaded, THREAD_CONTEXT_SYMBOL, &symbol) : 0;

	if (!index || ELF64_ST_TYPE(symbol.st_info) != STT_TLS)
		return false;
	if (!file->is_program)
		return find_by_relocation(&loaded, loaded.relocations[1], index, file->has_musl,
					  ret) ||
		       find_by_relocation(&loaded, loaded.relocations[0], index, file->has_musl,
					  ret);
	*ret = (struct thread_context_place){ .offset = program_block_offset(&loaded.tls) +
							symbol.st_value };
	return is_offset(ret->offset);
}

/* Lists each file that has code. The memory of any other, such as a device, is left untouched. */
static GArray *list_files(int process_fd)
{
	g_autoptr(GString) maps = procfs_read(process_fd, "maps");
	GArray *files = g_array_new(false, false, sizeof(struct context_file));
	struct context_file file = { .has_musl = strstr(maps->str, "/ld-musl-") ||
						 strstr(maps->str, "musl/libc.so") };
	char program[PATH_MAX] = "", *rest = maps->str, *line;
	const char *file_path = NULL;

	if (readlinkat(process_fd, "exe", program, sizeof(program) - 1) < 0)
		return files;
	while ((line = strsep(&rest, "\n")) && files->len < MAX_FILES_IN_PROCESS) {
		const char *path = strchr(line, '/');
		char *field; /* START-END PERMISSIONS OFFSET */
		uint64_t start = g_ascii_strtoull(line, &field, 16);

		if (!path || !(field = strchr(field, ' ')) || strlen(field) < sizeof(" r-xp "))
			continue;
		if (!g_ascii_strtoull(field + strlen(" r-xp "), NULL, 16) &&
		    g_strcmp0(path, file_path) != 0) {
			file_path = path;
			file.base = start;
			file.is_program = g_str_equal(path, program);
		}
		if (field[3] == 'x' && file.base && g_str_equal(path, file_path)) {
			g_array_append_val(files, file);
			file.base = 0;
		}
	}
	return files;
}

bool thread_context_find(int process_fd, struct thread_context_place *ret)
{
	AUTO_CLOSE int memory_fd = openat(process_fd, "mem", O_RDONLY | O_CLOEXEC);
	const struct memory memory = { memory_read_file, &memory_fd };
	uint64_t start_stack = procfs_start_stack(process_fd);
	g_autoptr(GArray) files = start_stack ? list_files(process_fd) : NULL;

	for (guint i = 0; files && i < files->len; i++) {
		if (thread_context_find_in_file(
			    &memory, &g_array_index(files, struct context_file, i), ret)) {
			ret->start_stack = start_stack;
			return true;
		}
	}
	return false;
}
