/* Finds goroutines that have just become active, from the traces they leave in the scheduler. */
#pragma once

#include "exporter/runtimes/go/go_process.h"

struct go_leads *go_leads_new(void);
void go_leads_free(struct go_leads *leads);

/* Notes a goroutine that has just started another. */
void go_leads_add_parent(struct go_leads *leads, uint64_t address);

/* Reads the goroutines that it finds. Call it after the blocks that the look reads anyway. */
void go_leads_follow(struct go_process *process);
/* For a look after which the process has not run: does what the one before has left out. */
void go_leads_catch_up(struct go_process *process);
