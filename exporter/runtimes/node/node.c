/*
 * Node.js. The probes walk and name its frames (bpf/runtimes/node.h), by a layout that this reads
 * from the process. One whose layout is not known needs a perf map.
 */
#include <elf.h>
#include <errno.h>
#include <fcntl.h>

#include "bpf/runtimes/node.h"
#include "exporter/runtimes/node/node_describe.h"
#include "exporter/runtimes/node/node_frames.h"
#include "exporter/runtimes/node/node_lines.h"
#include "exporter/runtimes/node/node_waits.h"
#include "exporter/runtimes/procfs.h"

/* The start of libnode.so's mapping of its first page, or 0. V8 maps its builtins again below. */
static uint64_t find_library(int process_fd)
{
	g_autoptr(GString) maps = procfs_read(process_fd, "maps");

	for (char *name = maps->str; (name = strstr(name, "/libnode.so")); name++) {
		const char *line = name;

		while (line > maps->str && line[-1] != '\n')
			line--;
		if (g_strstr_len(line, name - line, "p 00000000 "))
			return g_ascii_strtoull(line, NULL, 16);
	}
	return 0;
}

/* A program's headers are in its first page. */
static uint64_t find_program(int process_fd)
{
	g_autoptr(GString) vector = procfs_read(process_fd, "auxv");
	Elf64_auxv_t entry;

	for (size_t at = 0; at + sizeof(entry) <= vector->len; at += sizeof(entry)) {
		memcpy(&entry, vector->str + at, sizeof(entry));
		if (entry.a_type == AT_PHDR)
			return entry.a_un.a_val & ~4095ULL;
	}
	return 0;
}

static int node_describe_process(int process_fd, struct jit_layout *ret, struct error *err)
{
	struct node_layout *layout = (struct node_layout *)ret->data;
	uint64_t library = find_library(process_fd);
	AUTO_CLOSE int fd = openat(process_fd, "mem", O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		return library ? error_set(err, -errno, "cannot read its memory: %m") : 0;

	int r = node_describe(&(struct memory){ memory_read_file, &fd },
			      library ?: find_program(process_fd), layout, err);

	if (r <= 0)
		return r;
#ifndef __x86_64__
	r = error_set(err, -ENOTSUP, "V8's own frames are known only on x86-64");
#endif
	layout->salt = (uint64_t)g_random_int() << 32 | g_random_int();
	return r;
}

static int node_unwind_frame(void *state, struct jit_walk *jit, struct unwind_walk *walk)
{
	return node_unwind(state, jit, walk);
}

static GArray *node_list_script_lines(int process_fd, const struct jit_layout *layout,
				      const struct script_ref *script)
{
	AUTO_CLOSE int fd = openat(process_fd, "mem", O_RDONLY | O_CLOEXEC);

	return node_list_lines(&(struct memory){ memory_read_file, &fd },
			       (const struct node_layout *)layout->data, script->address,
			       script->id);
}

/* Cuts `:123` off the end of `text`, and returns the number, or 0. */
static uint32_t cut_number(char *text)
{
	char *colon = strrchr(text, ':');
	guint64 number;

	if (!colon || !g_ascii_string_to_unsigned(colon + 1, 10, 0, UINT32_MAX, &number, NULL))
		return 0;
	*colon = '\0';
	return number;
}

/* Finds the space between a function and its file. Both can contain spaces themselves. */
static char *find_gap(char *text)
{
	return strstr(text, " /") ?: strstr(text, " file:") ?: strrchr(text, ' ');
}

/* `JS:*total /app/cart.js:12:15`. The mark is the compiler's tier, and all tiers share a name. */
static bool node_parse_symbol(char *symbol, struct frame_line *ret)
{
	static const char *const kinds[] = { "JS:",	"LazyCompile:", "Function:",
					     "Script:", "Eval:",	"InterpretedFunction:" };
	char *name = NULL;

	for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++)
		if (g_str_has_prefix(symbol, kinds[i]))
			name = symbol + strlen(kinds[i]);
	if (!name)
		return false;
	name += strspn(name, "~^+*'");

	char *gap = find_gap(name);

	if (gap) {
		*gap = '\0';
		ret->file = gap + 1;
		cut_number(gap + 1);
		ret->line = cut_number(gap + 1);
	}
	ret->function = *name ? name : NODE_ANONYMOUS;
	return true;
}

static char *node_advise(const struct surveyed_process *process)
{
	if (process->has_jit_names)
		return NULL;
	return g_strdup(
		"its functions have no names: start it with --perf-basic-prof --interpreted-frames-native-stack");
}

const struct runtime node_runtime = {
	.name = "Node.js",
	.frame_kind = NODE_KIND,
	.describe_process = node_describe_process,
	.state_bytes = sizeof(struct node_state),
	.unwind_frame = node_unwind_frame,
	.symbolize_in_script = node_symbolize_frame,
	.list_lines = node_list_script_lines,
	.waits = &node_waits,
	.parse_symbol = node_parse_symbol,
	.programs = (const char *const[]){ "node", "nodejs", NULL },
	.advise = node_advise,
};
