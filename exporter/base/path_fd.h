/*
 * Files whose paths others choose are held as O_PATH descriptors. Those do not open the file, so no
 * FIFO blocks and no device's driver runs. Closing one does not wait for a FUSE server either, as
 * closing any other descriptor does, also in each child that has inherited it.
 *
 * These return a descriptor or a negative errno.
 */
#pragma once

/* Resolves the path as openat() does, so a symlink can lead anywhere. */
int path_fd_open(int directory_fd, const char *path);

/* Resolves the path as if `root_fd` were "/", so that no symlink or ".." leads out of it. */
int path_fd_open_in_root(int root_fd, const char *path);

/* The same, but any symlink fails with -ELOOP. */
int path_fd_open_in_root_no_symlinks(int root_fd, const char *path);

/* Opens a regular file for reading. Hold the result no longer than it takes to hand it on. */
int path_fd_reopen(int path_fd);
