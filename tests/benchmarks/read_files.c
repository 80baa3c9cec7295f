/* Opens, reads and closes each file that a line of its input names. Prints the CPU ns of a pass. */
#include <fcntl.h>
#include <glib.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#define PASSES 2

int main(void)
{
	g_autofree char *input = NULL;

	if (!g_file_get_contents("/dev/stdin", &input, NULL, NULL))
		return 1;

	g_auto(GStrv) paths = g_strsplit(g_strchomp(input), "\n", -1);
	clock_t start = clock();
	char text[4096];

	for (int pass = 0; pass < PASSES; pass++) {
		for (char **path = paths; *path; path++) {
			int fd = open(*path, O_RDONLY | O_CLOEXEC);

			if (fd < 0 || read(fd, text, sizeof(text)) < 0 || close(fd) < 0)
				return 1;
		}
	}
	return printf("%.0f\n", 1e9 * (clock() - start) / CLOCKS_PER_SEC / PASSES) < 0;
}
