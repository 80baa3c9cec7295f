#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/capability.h>

/* Whether it is in the calling thread's effective set. */
bool capability_held(cap_value_t capability);

/*
 * Leaves the calling thread, and all that it starts or executes from now on, with no capability but
 * those of `mask`, in which each is the bit of its number. Returns 0 or a negative errno.
 */
int capabilities_restrict(uint64_t mask);
