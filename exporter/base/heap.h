/* Keeps the C library from holding on to memory that has been freed. */
#pragma once

#include <signal.h>

#define HEAP_TRIM_SIGNAL SIGALRM

/* Call this before any thread starts. */
void heap_configure(void);

/* Returns free memory to the kernel. Call it after a burst of work. */
void heap_trim(void);

/*
 * These two are for bursts of work that follow each other closely, such as a page's queries. After
 * heap_hold(), freed memory is kept for reuse. One second after the last heap_trim_soon(),
 * HEAP_TRIM_SIGNAL is raised, and the thread that waits for it calls heap_trim().
 */
void heap_hold(void);
void heap_trim_soon(void);
