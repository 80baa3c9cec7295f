/* Keeps the C library from holding on to memory that has been freed. */
#pragma once

#include <signal.h>

#define HEAP_TRIM_SIGNAL SIGALRM

/* Before any thread starts. */
void heap_configure(void);

/* After a burst of work. */
void heap_trim(void);

/*
 * For work that comes in quick succession, as a page's queries do. From the first call, freed
 * memory is kept for reuse. A second after the last call of the other, HEAP_TRIM_SIGNAL is raised,
 * and whoever waits for that calls heap_trim().
 */
void heap_hold(void);
void heap_trim_soon(void);
