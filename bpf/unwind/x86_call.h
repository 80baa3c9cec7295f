/* Tells whether an address can be a return address on x86-64. */
#pragma once

#include <linux/types.h>
#include <stdbool.h>

/* `before` is the eight bytes before an address. */
static inline __attribute__((always_inline)) bool x86_ends_in_call(__u64 before)
{
	const __u32 indirect_lengths = 1 << 2 | 1 << 3 | 1 << 4 | 1 << 6 | 1 << 7;

	for (int length = 2; length < 8; length++)
		if (indirect_lengths >> length & 1 &&
		    (before >> (64 - 8 * length) & 0x38ff) == 0x10ff)
			return true;
	return (__u8)(before >> 24) == 0xe8;
}
