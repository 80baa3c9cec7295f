#pragma once

#include <linux/types.h>

/* The `reason` of a page fault. */
enum fault_kind {
	FAULT_MINOR,
	FAULT_MAJOR, /* it had to wait for the page to be read */
	FAULT_KINDS,
};

/* The cookie of an event that counts faults is their kind. */
#define CLOCK_COOKIE FAULT_KINDS

/*
 * Minor faults are too frequent to run a program for each. A prime period seldom aliases with a
 * loop.
 */
#define FAULT_PERIOD(kind) ((kind) == FAULT_MINOR ? 127 : 1)

/* The function that runs softirqs has had two names. */
#define SOFTIRQ_HANDLERS 2

struct address_range {
	__u64 start, end;
};
