/* pprof for the servers that pull profiles, which refuse one that is too large. */
#pragma once

#include "exporter/profile/format.h"

/* Pyroscope's default limits. The size is that before gzip. */
#define PULL_MAX_SAMPLES 16000
#define PULL_MAX_BYTES (4 << 20)

/*
 * Gives up detail, and then the lightest branches of the call tree, until the profile is within
 * those limits. The total is kept, as is that of each branch that remains, and a comment in the
 * profile says what was merged. A difference of two profiles is written as it is.
 */
extern const struct profile_format pull_format;
