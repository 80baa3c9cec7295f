#include "exporter/symbolize/loaded_code.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <inttypes.h>
#include <stdio.h>

#include "exporter/base/cleanup.h"
#include "exporter/base/sorted.h"

#define PROGRAM_MAX_FUNCTIONS 256 /* the verifier's limit */

DEFINE_AUTO(struct btf, btf__free)

static void add(GArray *list, uint64_t start, uint64_t size_bytes, uint64_t identity, bool is_bpf)
{
	if (start != 0)
		g_array_append_vals(
			list, &(struct loaded_code){ start, start + size_bytes, identity, is_bpf },
			1);
}

static void add_modules(GArray *list, const char *procfs)
{
	g_autofree char *path = g_build_filename(procfs, "modules", NULL), *text = NULL;

	if (!g_file_get_contents(path, &text, NULL, NULL))
		return;
	for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
		uint64_t size_bytes, start;
		char name[64];

		/* A module that is still loading has no symbols yet. */
		if (sscanf(line, "%63s %" SCNu64 " %*s %*s Live %" SCNx64, name, &size_bytes,
			   &start) == 3)
			add(list, start, size_bytes, g_str_hash(name), false);
	}
}

static void add_program(GArray *list, uint32_t id)
{
	uint64_t starts[PROGRAM_MAX_FUNCTIONS];
	uint32_t sizes[PROGRAM_MAX_FUNCTIONS];
	struct bpf_prog_info info = {
		.nr_jited_ksyms = PROGRAM_MAX_FUNCTIONS,
		.nr_jited_func_lens = PROGRAM_MAX_FUNCTIONS,
		.jited_ksyms = (uintptr_t)starts,
		.jited_func_lens = (uintptr_t)sizes,
	};
	uint32_t info_bytes = sizeof(info);
	AUTO_CLOSE int fd = bpf_prog_get_fd_by_id(id);

	/* The kernel clears the pointers if it hides addresses. */
	if (fd < 0 || bpf_obj_get_info_by_fd(fd, &info, &info_bytes) < 0 || !info.jited_ksyms ||
	    !info.jited_func_lens)
		return;
	for (size_t i = 0; i < MIN(info.nr_jited_ksyms, PROGRAM_MAX_FUNCTIONS); i++)
		add(list, starts[i], sizes[i], (uint64_t)id * PROGRAM_MAX_FUNCTIONS + i, true);
}

GArray *loaded_code_list(const char *procfs)
{
	GArray *list = g_array_new(false, false, sizeof(struct loaded_code));

	add_modules(list, procfs);
	for (uint32_t id = 0; bpf_prog_get_next_id(id, &id) == 0;)
		add_program(list, id);
	g_array_sort(list, sorted_compare);
	return list;
}

const struct loaded_code *loaded_code_at(GArray *list, uint64_t address)
{
	const struct loaded_code *code = sorted_floor(list, address);

	return code && address < code->end ? code : NULL;
}

/* The name is the one in kallsyms, without the tag, which changes with every build. */
char *loaded_code_bpf_name(const struct loaded_code *code)
{
	struct bpf_func_info functions[PROGRAM_MAX_FUNCTIONS] = {};
	struct bpf_prog_info info = {
		.nr_func_info = PROGRAM_MAX_FUNCTIONS,
		.func_info_rec_size = sizeof(functions[0]),
		.func_info = (uintptr_t)functions,
	};
	AUTO_CLOSE int fd = bpf_prog_get_fd_by_id(code->identity / PROGRAM_MAX_FUNCTIONS);

	if (fd < 0 || bpf_obj_get_info_by_fd(fd, &info, &(uint32_t){ sizeof(info) }) < 0)
		return NULL;

	uint32_t type = functions[code->identity % PROGRAM_MAX_FUNCTIONS].type_id;
	AUTO(btf__free) struct btf *btf = type ? btf__load_from_kernel_by_id(info.btf_id) : NULL;
	const struct btf_type *function = btf ? btf__type_by_id(btf, type) : NULL;
	const char *name = function ? btf__name_by_offset(btf, function->name_off) : info.name;

	return g_strconcat("bpf_prog", *name ? "_" : "", name, NULL);
}
