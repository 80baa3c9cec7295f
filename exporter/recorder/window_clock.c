#include "exporter/recorder/window_clock.h"

#include <stdlib.h>

#include "exporter/base/clock.h"

/*
 * NTP slews both clocks alike, so a larger drift between them means that the wall clock has
 * stepped.
 */
#define STEP_NS (500 * NS_PER_MS)

void window_clock_start(struct window_clock *clock, int64_t window_ns, struct moment now)
{
	clock->window_ns = window_ns;
	clock->last = now;
	clock->boundary_ns = now.wall_ns - now.wall_ns % window_ns + window_ns;
}

bool window_clock_advance(struct window_clock *clock, struct moment now, int64_t *ret_end_ns,
			  int64_t *ret_start_ns)
{
	int64_t expected_ns = clock->last.wall_ns + (now.monotonic_ns - clock->last.monotonic_ns);
	bool stepped = llabs(now.wall_ns - expected_ns) > STEP_NS;

	clock->last = now;
	if (!stepped && now.wall_ns < clock->boundary_ns)
		return false;

	window_clock_start(clock, clock->window_ns, now);
	*ret_start_ns = stepped ? now.wall_ns : clock->boundary_ns - clock->window_ns;
	*ret_end_ns = stepped ? expected_ns : *ret_start_ns;
	return true;
}

int64_t window_clock_deadline(const struct window_clock *clock)
{
	return clock->last.monotonic_ns + (clock->boundary_ns - clock->last.wall_ns);
}
