/* Our copy of a process's list of goroutines, in blocks. No look reads a block twice. */
#pragma once

#include "exporter/runtimes/go/go_process.h"

void goroutine_table_init(struct go_process *process);
void goroutine_table_clear(struct go_process *process);

/* Adds and reads what has been appended to runtime.allgs. Returns false if that cannot be read. */
bool goroutine_table_list_new(struct go_process *process);

void goroutine_table_read_watched(struct go_process *process);
void goroutine_table_read_recent(struct go_process *process, unsigned int n_blocks);
void goroutine_table_read_in_turn(struct go_process *process, unsigned int n_blocks);

/* Returns NULL if no goroutine is known at that address. */
struct goroutine *goroutine_table_find(struct go_process *process, uint64_t address);
/* The same, but it reads the goroutine's block first. */
struct goroutine *goroutine_table_read(struct go_process *process, uint64_t address);
/* Has the looks read its block again, for a wait that is newly tracked. */
void goroutine_table_watch(struct go_process *process, const struct goroutine *goroutine);
