/* assembly_names FILE: reads offsets in that file, and prints the name of the code at each. */
#include <fcntl.h>
#include <stdio.h>

#include "exporter/runtimes/code_file.h"
#include "exporter/runtimes/runtime.h"

/* Without a file, it prints the name of each symbol that it reads. */
static void tidy_symbols(void)
{
	g_autofree char *line = NULL;

	for (size_t size_bytes = 0; getline(&line, &size_bytes, stdin) > 0;)
		puts(runtimes_parse_symbol(g_strchomp(line)).function);
}

int main(int argc, char **argv)
{
	if (argc < 2) {
		tidy_symbols();
		return 0;
	}

	AUTO_CLOSE int fd = open(argv[1], O_RDONLY);
	const struct code_file *kind = code_file_find(argv[1]);
	void *opened = kind->open(fd);

	for (char line[32]; fgets(line, sizeof(line), stdin);) {
		g_autofree char *name =
			opened ? kind->name_at(opened, g_ascii_strtoull(line, NULL, 0)) : NULL;

		puts(name ?: "");
	}
	if (opened)
		kind->close(opened);
	return 0;
}
