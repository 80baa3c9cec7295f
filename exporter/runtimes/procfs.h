#pragma once

#include <glib.h>

/* The first 8 MB of a file in a process's folder. Empty if it cannot be read. */
GString *procfs_read(int process_fd, const char *name);
