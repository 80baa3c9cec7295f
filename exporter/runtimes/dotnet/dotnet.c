/*
 * .NET's CoreCLR. Its code keeps frame pointers. What it compiles as it runs is named by its perf
 * map, and what was compiled ahead of time by the assembly's own tables.
 */
#include "exporter/runtimes/code_file.h"
#include "exporter/runtimes/dotnet/coreclr.h"
#include "exporter/runtimes/dotnet/dotnet_names.h"
#include "exporter/runtimes/dotnet/dotnet_waits.h"
#include "exporter/runtimes/dotnet/ready_to_run.h"
#include "exporter/runtimes/runtime.h"

#define CORECLR "libcoreclr.so"

static bool dotnet_parse_symbol(char *symbol, struct frame_line *ret)
{
	g_autofree char *name = dotnet_symbol_name(symbol);

	if (!name || !*name)
		return false;
	g_strlcpy(symbol, name, strlen(symbol) + 1);
	ret->function = symbol;
	return true;
}

static const struct code_file code_files[] = {
	{ "*.dll", FRAME_KIND_JIT, ready_to_run_open, ready_to_run_name_at, ready_to_run_close },
	{ CORECLR, FRAME_KIND_NATIVE, coreclr_open, coreclr_name_at, coreclr_close },
	{},
};

static char *dotnet_advise(const struct surveyed_process *process)
{
	if (process->has_jit_names)
		return NULL;
	return g_strdup(
		"the methods that it compiles have no names: start it with DOTNET_PerfMapEnabled=3 in its environment, and a /tmp that it can write to");
}

const struct runtime dotnet_runtime = {
	.name = ".NET",
	.parse_symbol = dotnet_parse_symbol,
	.code_files = code_files,
	.waits = &dotnet_waits,
	.library = CORECLR,
	.advise = dotnet_advise,
};
