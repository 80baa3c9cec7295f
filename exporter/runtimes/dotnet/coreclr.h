/*
 * libcoreclr.so is shipped without symbols. The functions that matter for pauses can be told by
 * the messages that the runtime writes to its own log, which are the same from .NET 6 to 10.
 */
#pragma once

#include <stdint.h>

#define CORECLR_STOP                                                                      \
	"Thread::RareDisablePreemptiveGC"      /* where a thread waits for a pause to end \
						*/
#define CORECLR_COLLECT "[garbage collection]" /* any that begins one */

/* These are the members of a struct code_file. They read only x86-64's code. */
void *coreclr_open(int fd);
char *coreclr_name_at(void *opened, uint64_t offset);
void coreclr_close(void *opened);
