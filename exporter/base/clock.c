#include "exporter/base/clock.h"

#include <glib.h>
#include <time.h>

static int64_t read_ns(clockid_t id)
{
	struct timespec now;

	clock_gettime(id, &now);
	return now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

int64_t clock_wall_ns(void)
{
	return read_ns(CLOCK_REALTIME);
}

int64_t clock_monotonic_ns(void)
{
	return read_ns(CLOCK_MONOTONIC);
}

int64_t clock_thread_cpu_ns(void)
{
	return read_ns(CLOCK_THREAD_CPUTIME_ID);
}

char *clock_format(int64_t wall_ns)
{
	time_t seconds = MAX(wall_ns, 0) / NS_PER_SECOND;
	char text[sizeof("2000-01-01T00:00:00")];
	struct tm parts;

	strftime(text, sizeof(text), "%FT%T", gmtime_r(&seconds, &parts));
	return g_strdup_printf("%s.%03dZ", text,
			       (int)(MAX(wall_ns, 0) % NS_PER_SECOND / NS_PER_MS));
}
