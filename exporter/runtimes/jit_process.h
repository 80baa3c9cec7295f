/* A process that has JIT code, with the state that each runtime keeps for it. */
#pragma once

#include "exporter/runtimes/runtime.h"

struct jit_process;

/* `serial` must be new each time, and not 0. The workers' cache keys are made from it. */
struct jit_process *jit_process_new(int procfs_fd, const struct process_ref *ref, uint64_t serial);
void jit_process_free(struct jit_process *process);

/*
 * `frames` maps addresses to NULL, and the runtimes fill in a frame for each that they know. This
 * can block. It returns whether the process is still alive, and does no more if `frames` is empty.
 */
bool jit_process_symbolize(struct jit_process *process, struct worker *worker, GHashTable *frames);

/* The most descriptors that the runtimes can leave open for one process. */
unsigned int jit_process_max_files(void);
bool jit_process_has_open_files(const struct jit_process *process);
void jit_process_close_files(struct jit_process *process);

/* Appends the uint64_t keys under which workers may have cached this process's files. */
void jit_process_list_keys(const struct jit_process *process, GArray *keys);
