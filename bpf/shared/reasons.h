/* Why a thread was off the CPU. Profile ids hold these numbers, so new ones go at the end. */
#pragma once

enum wait_reason {
	REASON_RUNQUEUE,
	REASON_THROTTLED,
	REASON_LOCK,
	REASON_PARK,
	REASON_DISK,
	REASON_IO,
	REASON_MEMORY,
	REASON_POLL,
	REASON_SLEEP,
	REASON_OTHER,
	REASON_GC, /* only a stack shows it, so the probes give it only to a pause itself */
	REASON_COUNT,
};

/* No thread chooses to wait for these. For the rest, waiting is often just being idle. */
#define STALL_REASONS                                                                             \
	(1U << REASON_RUNQUEUE | 1U << REASON_THROTTLED | 1U << REASON_LOCK | 1U << REASON_DISK | \
	 1U << REASON_MEMORY | 1U << REASON_GC)
