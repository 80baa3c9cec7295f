/*
 * What a runtime knows about its threads and the kernel does not. A process's threads are listed
 * when they are asked about, but never so often that this takes over a thousandth of a CPU.
 */
#pragma once

#include "exporter/stacks/jit_layouts.h"
#include "exporter/stacks/process_reader.h"

struct runtime_threads;

struct runtime_threads *runtime_threads_new(const struct jit_layouts *layouts,
					    struct process_reader *reader);
void runtime_threads_free(struct runtime_threads *threads);

/* Its whole name, or else the kernel's. That is valid until the next call. */
const char *runtime_threads_name(struct runtime_threads *threads, const struct origin *thread);

/*
 * For a thread that has waited for a second or more: who holds the lock, if it is its runtime's.
 * Returns that thread's id in its own pid namespace, or 0.
 */
uint32_t runtime_threads_lock_owner(struct runtime_threads *threads, const struct origin *thread);

/* Forgets the processes that no longer have a layout. */
void runtime_threads_tick(struct runtime_threads *threads);
