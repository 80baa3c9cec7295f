/* The parsers of .NET's symbols and files. */
#include <fcntl.h>

#include "exporter/runtimes/code_file.h"
#include "exporter/runtimes/dotnet/dotnet_names.h"
#include "tests/fuzz/fuzz.h"

/* The seeds' code lies below this. */
#define CODE_END 0x400

FUZZ(dotnet_symbol)
{
	g_autofree char *name = dotnet_symbol_name(input.text);

	g_assert_true(!name || strstr(input.text, "::") || g_str_has_prefix(name, "stub "));
}

static void check_names(const char *path, struct input input)
{
	AUTO_CLOSE int fd = open(scratch_write("file", input.bytes, input.size), O_RDONLY);
	const struct code_file *kind = code_file_find(path);
	void *opened = kind->open(fd);

	if (!opened)
		return;
	for (uint64_t offset = 0; offset < CODE_END; offset += 16) {
		g_autofree char *name = kind->name_at(opened, offset);

		g_assert_cmpuint(strlen(name ?: ""), <, 1 << 16);
	}
	kind->close(opened);
}

FUZZ(ready_to_run)
{
	check_names("a.dll", input);
}

FUZZ(coreclr)
{
	check_names("libcoreclr.so", input);
}
