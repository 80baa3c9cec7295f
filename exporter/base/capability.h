#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/capability.h>

/* Whether the capability is in the calling thread's effective set. */
bool capability_held(cap_value_t capability);

/*
 * Drops every capability that is not in `mask`, where bit N stands for capability N. This also
 * binds whatever the calling thread starts or executes later. Returns 0 or a negative errno.
 */
int capabilities_restrict(uint64_t mask);
