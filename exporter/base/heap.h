/* Keeps the C library from holding on to memory that has been freed. */
#pragma once

/* Before any thread starts. */
void heap_configure(void);

/* After a burst of work. */
void heap_trim(void);
