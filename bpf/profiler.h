#pragma once

#include <linux/types.h>

/* The function that runs softirqs has had two names. */
#define SOFTIRQ_HANDLERS 2

struct address_range {
	__u64 start, end;
};
