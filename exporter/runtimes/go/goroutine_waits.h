/* Turns successive readings of a goroutine into waits, and writes them in the log. */
#pragma once

#include "exporter/runtimes/go/go_process.h"

/*
 * `previous_ns` is when it was last read, or 0. Returns whether it has been active since, or for
 * the first reading whether it is likely to be.
 */
bool goroutine_waits_update(struct go_process *process, struct goroutine *goroutine,
			    const struct goroutine_view *view, int64_t previous_ns);

/* We skip the stacks of waits that are older than our first look. This takes one after all. */
void goroutine_waits_adopt(struct go_process *process, struct goroutine *goroutine);

/* The semaphore that it is known to wait for, or 0. */
uint64_t goroutine_waits_semaphore(const struct goroutine *goroutine);

/* Searches for the holder of one lock. Call it when the look has read all that it will. */
void goroutine_waits_find_holder(struct go_process *process);

/* Reads the few long waits whose ends we are looking for. */
void goroutine_waits_follow_up(struct go_process *process);
/* Returns 0 if there are none. */
int64_t goroutine_waits_next_follow_up(const struct go_process *process);
