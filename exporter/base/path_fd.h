/*
 * Files that others choose are found and held as O_PATH descriptors. Those open nothing, so no FIFO
 * blocks and no device's driver runs. Nor does closing one wait for a FUSE server, as closing any
 * other does, also in each child that has inherited it.
 *
 * These return a descriptor or a negative errno.
 */
#pragma once

#include <stdint.h>

/* `resolve` holds openat2()'s flags. With RESOLVE_IN_ROOT, nothing leads out of the directory. */
int path_fd_open(int directory_fd, const char *path, uint64_t resolve);

/* Opens a regular file for reading. Hold the result no longer than it takes to hand it on. */
int path_fd_reopen(int path_fd);
