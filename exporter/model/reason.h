/* The names of wait reasons, as labels and parameters spell them. */
#pragma once

#include "bpf/shared/reasons.h"

/*
 * The reason of a stall that is one slow turn on the CPU. Its `stack` is what the turn's `samples`
 * have in common. No wait has this reason, so it is in no counter or histogram.
 */
#define REASON_NAME_BUSY "busy"

/* By reason. The last is NULL. */
extern const char *const reason_names[REASON_COUNT + 1];

const char *reason_name(enum wait_reason reason);

/* Returns the reason, or -EINVAL. */
int reason_parse(const char *name);

/* Every name, with commas between, for messages. The caller frees it. */
char *reason_list(void);
