/* Tells bpf/runtimes/php_jit.h where a PHP process has its generated code, and what runs that. */
#include "exporter/runtimes/php/php_jit.h"

#include <fcntl.h>

#include "exporter/runtimes/loaded_file.h"
#include "exporter/runtimes/php/php_waits.h"
#include "exporter/runtimes/procfs.h"
#include "exporter/runtimes/runtime.h"

/* How far into execute_ex() its first jump to a handler can be. */
#define DISPATCH_WITHIN_BYTES 512
#define MAX_EXAMINED_FILES 64

struct region {
	uint64_t start, end;
	bool is_executable;
};

struct search {
	const struct memory *memory;
	struct php_jit_layout *layout;
	struct region shared, opcache;
	uint64_t loop;
	unsigned int n_files;
};

/*
 * Opcache's code is at the end of its shared memory, which may be writable instead just now, while
 * the process compiles. So without any executable part, we take the largest.
 */
static void add_shared_memory(struct search *search, struct region region)
{
	struct region *shared = &search->shared, *best = &search->opcache;

	if (shared->end == region.start && !shared->is_executable)
		region.start = shared->start;
	*shared = region;
	if (shared->is_executable ||
	    (!best->is_executable && shared->end - shared->start > best->end - best->start))
		*best = *shared;
}

/* PHP has its own copy of PCRE unless it was built with the system's. */
static void add_file(struct search *search, uint64_t base)
{
	struct loaded_file file = loaded_file_at(search->memory, base);
	__u64 *match = &search->layout->pcre_match;

	search->loop = search->loop ?: loaded_file_symbol(&file, "execute_ex");
	*match = loaded_file_symbol(&file, "php_pcre2_jit_match") ?: *match;
	*match = *match ?: loaded_file_symbol(&file, "pcre2_jit_match_8");
}

static void add_mapping(struct search *search, const char *line)
{
	const char *path = strchr(line, '/'), *name = strrchr(line, '/');
	struct region region;
	char *rest;

	if (!path)
		return;
	region.start = g_ascii_strtoull(line, &rest, 16);
	region.end = g_ascii_strtoull(rest + 1, &rest, 16);
	if (strnlen(rest, 6) < 6)
		return;
	region.is_executable = rest[3] == 'x';
	if (g_str_has_prefix(path, "/dev/zero ") || g_str_has_prefix(path, "/anon_hugepage ")) {
		if (rest[4] == 's')
			add_shared_memory(search, region);
	} else if (g_str_has_prefix(rest + 6, "00000000 ") &&
		   (strstr(name, "php") || strstr(name, "libpcre2-8")) &&
		   search->n_files++ < MAX_EXAMINED_FILES) {
		add_file(search, region.start);
	}
}

/* Only the hybrid VM, which GCC builds, has this jump. Under another, code has frames of its own.
 */
static uint64_t find_dispatch(const struct memory *memory, uint64_t loop)
{
	static const char *const jumps[] = {
		"\x41\xff\x27",		/* jmp *(%r15) */
		"\x49\x8b\x07\xff\xe0", /* the same through rax, with less optimization */
	};
	uint8_t code[DISPATCH_WITHIN_BYTES];

	if (!memory_read_all(memory, loop, code, sizeof(code)))
		return 0;
	for (size_t i = 0; i < G_N_ELEMENTS(jumps); i++) {
		const uint8_t *found = memmem(code, sizeof(code), jumps[i], strlen(jumps[i]));

		if (found)
			return loop + (found - code) + strlen(jumps[i]);
	}
	return 0;
}

bool php_jit_describe(const char *maps, const struct memory *memory, struct php_jit_layout *ret)
{
	g_auto(GStrv) lines = strstr(maps, "php") ? g_strsplit(maps, "\n", -1) : NULL;
	struct search search = { memory, .layout = ret };

	*ret = (struct php_jit_layout){};
	for (char **line = lines; line && *line; line++)
		if (g_ascii_isxdigit(**line))
			add_mapping(&search, *line);
	if (!search.loop)
		return false;
	ret->opcache_start = search.opcache.start;
	ret->opcache_end = search.opcache.end;
	ret->dispatch = find_dispatch(memory, search.loop);
	return true;
}

static int php_jit_describe_process(int process_fd, struct jit_layout *ret,
				    struct error *err G_GNUC_UNUSED)
{
#ifndef __x86_64__
	return 0;
#endif
	g_autoptr(GString) maps = procfs_read(process_fd, "maps");
	AUTO_CLOSE int fd = openat(process_fd, "mem", O_RDONLY | O_CLOEXEC);
	struct php_jit_layout layout;

	if (!php_jit_describe(maps->str, &(struct memory){ memory_read_file, &fd }, &layout))
		return 0;
	*(struct php_jit_layout *)ret->data = layout;
	return 1;
}

static int php_jit_unwind_frame(void *state, struct jit_walk *jit, struct unwind_walk *walk)
{
	return php_jit_unwind(state, jit, walk);
}

static struct frame *php_jit_symbolize_frame(const struct record_interpreted *head)
{
	const struct record_php_jit *record = (const void *)head;
	struct frame_line line = { record->is_pattern ? "[PCRE JIT]" : "[opcache JIT]",
				   .file = "" };

	return frame_new(FRAME_KIND_JIT, PHP_MAPPING, "", 0, &line, 1);
}

const struct runtime php_jit_runtime = {
	.name = "PHP's JIT",
	.frame_kind = FRAME_KIND_JIT,
	.describe_process = php_jit_describe_process,
	.state_bytes = sizeof(struct php_jit_state),
	.unwind_frame = php_jit_unwind_frame,
	.symbolize_frame = php_jit_symbolize_frame,
};
