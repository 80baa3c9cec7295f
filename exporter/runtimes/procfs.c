#include "exporter/runtimes/procfs.h"

#include <fcntl.h>

#include "exporter/base/cleanup.h"

#define MAX_BYTES (8 << 20)

GString *procfs_read(int process_fd, const char *name)
{
	AUTO_CLOSE int fd = openat(process_fd, name, O_RDONLY | O_CLOEXEC);
	GString *text = g_string_new(NULL);
	char piece[4096];

	for (ssize_t n;
	     fd >= 0 && text->len < MAX_BYTES && (n = read(fd, piece, sizeof(piece))) > 0;)
		g_string_append_len(text, piece, n);
	return text;
}
