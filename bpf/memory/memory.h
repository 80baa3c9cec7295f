/* What the probes of processes' memory share with the daemon. */
#pragma once

#include "bpf/shared/shared.h"

#define MAX_KILLS 256 /* between two cuts */

struct process_memory {
	struct origin origin;
	__u64 anonymous_pages; /* resident or in swap */
};
