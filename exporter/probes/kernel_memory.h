/* The kernel's memory for the daemon's BPF maps and programs, by the kernel's own account. */
#pragma once

#include <stdint.h>

struct kernel_memory;

/* Counts those that are open now, which must stay so. */
struct kernel_memory *kernel_memory_new(void);
void kernel_memory_free(struct kernel_memory *memory);

/* Can be a minute old, since reading it takes longer than a small scrape. One thread owns it. */
uint64_t kernel_memory_bytes(struct kernel_memory *memory);
