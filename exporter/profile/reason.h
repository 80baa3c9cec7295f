/* The names of wait reasons, as labels and parameters spell them. */
#pragma once

#include "bpf/reasons.h"

const char *reason_name(enum wait_reason reason);

/* Returns the reason, or -EINVAL. */
int reason_parse(const char *name);

/* Every name, with commas between, for messages. The caller frees it. */
char *reason_list(void);
