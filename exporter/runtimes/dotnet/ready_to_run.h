/*
 * An assembly that was compiled ahead of time, as all of .NET's own are. Its code is mapped from
 * its file, which is in the PE format, and no perf map lists it.
 */
#pragma once

#include <stdint.h>

/* These are the members of a struct code_file. */
void *ready_to_run_open(int fd);
char *ready_to_run_name_at(void *opened, uint64_t offset);
void ready_to_run_close(void *opened);
