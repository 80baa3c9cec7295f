/* What the probe of allocations shares with the daemon. */
#pragma once

#include <linux/types.h>

/* Which argument of an allocator's function has the size. */
enum size_argument {
	SIZE_IN_FIRST,
	SIZE_IN_SECOND,
	SIZE_IN_THIRD,
	SIZE_IN_PRODUCT, /* of the first two */
};

#define ALLOCATOR_SPAN_BITS 31

/* The cookie of the probe on one function. */
union alloc_cookie {
	struct {
		__u64 size_argument : 2;
		/* How far the allocator's functions reach to each side of this one's start. */
		__u64 before_bytes : ALLOCATOR_SPAN_BITS;
		__u64 after_bytes : ALLOCATOR_SPAN_BITS;
	};
	__u64 word;
};
