/*
 * Names the holder of a coroutine's lock, from the suspects that its runtime has found. A suspect
 * counts only if it was in the function that defers the release: by its own stack if it waited, and
 * by the CPU samples if it ran. All that count must agree.
 */
#pragma once

#include "exporter/sources/offcpu/coroutines/site_digest.h"

/* Gives the stall its cause, or leaves it with none. */
void lock_holder_add(const struct process_digest *process, const struct timed_wait *wait,
		     struct event *stall);
