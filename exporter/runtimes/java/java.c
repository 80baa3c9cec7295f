/* HotSpot, whose compiled methods are walked by frame pointers and named from a perf map. */
#include "exporter/runtimes/runtime.h"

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
	.parse_symbol = java_parse_symbol,
	.programs = (const char *const[]){ "java", NULL },
	.option_variables = (const char *const[]){ "JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS",
						   "_JAVA_OPTIONS", NULL },
	.advise = java_advise,
};
