/*
 * HotSpot. The probes walk and name its frames (bpf/runtimes/java.h), by a layout that this reads
 * from the process. A JVM whose layout is not known needs frame pointers and a perf map.
 */
#include <errno.h>
#include <fcntl.h>

#include "bpf/runtimes/java.h"
#include "exporter/runtimes/java/java_describe.h"
#include "exporter/runtimes/java/java_frames.h"
#include "exporter/runtimes/java/java_threads.h"
#include "exporter/runtimes/java/java_waits.h"
#include "exporter/runtimes/procfs.h"
#include "exporter/runtimes/runtime.h"

/* The start of libjvm.so's first mapping, or 0. It may have been replaced on disk since. */
static uint64_t find_libjvm(int process_fd)
{
	g_autoptr(GString) maps = procfs_read(process_fd, "maps");
	const char *line = strstr(maps->str, "/libjvm.so");

	while (line && line > maps->str && line[-1] != '\n')
		line--;
	return line ? g_ascii_strtoull(line, NULL, 16) : 0;
}

static int java_describe_process(int process_fd, struct jit_layout *ret, struct error *err)
{
	struct java_layout *layout = (struct java_layout *)ret->data;
	uint64_t base = find_libjvm(process_fd);

	if (!base)
		return 0;

	AUTO_CLOSE int fd = openat(process_fd, "mem", O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		return error_set(err, -errno, "cannot read the JVM's memory: %m");

	int r = java_describe(&(struct memory){ memory_read_file, &fd }, base, layout, &ret->pauses,
			      err);

	layout->salt = (uint64_t)g_random_int() << 32 | g_random_int();
	return r ?: 1;
}

static void java_list_threads(int process_fd, const struct jit_layout *layout, GArray *ret)
{
	AUTO_CLOSE int fd = openat(process_fd, "mem", O_RDONLY | O_CLOEXEC);

	java_threads_list(&(struct memory){ memory_read_file, &fd },
			  &((const struct java_layout *)layout->data)->threads, ret);
}

static char *java_summarize(const struct jit_layout *layout)
{
	const struct java_layout *java = (const struct java_layout *)layout->data;

	return g_strdup_printf("OpenJDK %u, with frames; %s; %s", java->version,
			       java->threads.list ? "threads' names and locks' owners" :
						    "its list of threads is not understood",
			       layout->pauses.addresses[PAUSE_TOTAL_NS] ?
				       "pauses" :
				       "whole pauses need its counters: remove -XX:-UsePerfData");
}

static int java_unwind_frame(void *state, struct jit_walk *jit, struct unwind_walk *walk)
{
	return java_unwind(state, jit, walk);
}

/* `long shop.Cart.total(int)` is `shop.Cart.total`: overloads share a name, as in C++. */
static bool java_parse_symbol(char *symbol, struct frame_line *ret)
{
	char *method = strchr(symbol, ' '), *arguments = strchr(symbol, '(');

	if (!method || !arguments || arguments < method || !g_str_has_suffix(symbol, ")") ||
	    !memchr(method, '.', arguments - method) || strchr(symbol, ':'))
		return false;
	*arguments = '\0';
	ret->function = method + 1;
	return true;
}

static char *java_advise(const struct surveyed_process *process)
{
	const char *flag = "-XX:+PreserveFramePointer";
	bool has_flag = g_strv_contains(process->options, flag);

	if (has_flag && process->has_jit_names)
		return NULL;
	if (process->has_jit_names)
		return g_strdup_printf("its stacks are broken: start it with %s", flag);

	g_autofree char *dump = g_strdup_printf(
		"once it is warm run `jcmd %u Compiler.perfmap`, and again every minute or so",
		process->pid);

	if (has_flag)
		return g_strdup_printf("its methods have no names: %s", dump);
	return g_strdup_printf(
		"its stacks are broken and its methods have no names: start it with %s; %s", flag,
		dump);
}

const struct runtime java_runtime = {
	.name = "Java",
	.frame_kind = JAVA_KIND,
	.describe_process = java_describe_process,
	.list_threads = java_list_threads,
	.state_bytes = sizeof(struct java_state),
	.unwind_frame = java_unwind_frame,
	.symbolize_frame = java_symbolize_frame,
	.waits = &java_waits,
	.parse_symbol = java_parse_symbol,
	.programs = (const char *const[]){ "java", NULL },
	.option_variables = (const char *const[]){ "JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS",
						   "_JAVA_OPTIONS", NULL },
	.summarize = java_summarize,
	.advise = java_advise,
};
