/* When windows end: on multiples of their length by the wall clock, which may step at any time. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct moment {
	int64_t wall_ns, monotonic_ns;
};

struct window_clock {
	int64_t window_ns;
	struct moment last;
	int64_t boundary_ns; /* the next one, on the wall clock */
};

void window_clock_start(struct window_clock *clock, int64_t window_ns, struct moment now);

/*
 * Returns whether the window in progress has ended, with its end and the next one's start. The two
 * differ when the clock has stepped, or the host was suspended.
 */
bool window_clock_advance(struct window_clock *clock, struct moment now, int64_t *ret_end_ns,
			  int64_t *ret_start_ns);

/* When the next boundary is due, on the monotonic clock. */
int64_t window_clock_deadline(const struct window_clock *clock);
