/* The kernel memory that the daemon's BPF maps and programs use, as fdinfo reports it. */
#pragma once

#include <stdint.h>

struct kernel_memory;

/* Counts the maps and programs that are open now. They must stay open. */
struct kernel_memory *kernel_memory_new(void);
void kernel_memory_free(struct kernel_memory *memory);

/*
 * The result is cached for a minute, since reading takes longer than a small scrape. Only one
 * thread may call it.
 */
uint64_t kernel_memory_bytes(struct kernel_memory *memory);
