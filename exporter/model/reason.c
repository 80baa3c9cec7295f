#include "exporter/model/reason.h"

#include <errno.h>
#include <glib.h>

const char *const reason_names[REASON_COUNT + 1] = {
	[REASON_RUNQUEUE] = "runqueue",
	[REASON_THROTTLED] = "throttled",
	[REASON_LOCK] = "lock",
	[REASON_PARK] = "park",
	[REASON_DISK] = "disk",
	[REASON_IO] = "io",
	[REASON_MEMORY] = "memory",
	[REASON_POLL] = "poll",
	[REASON_SLEEP] = "sleep",
	[REASON_OTHER] = "other",
	[REASON_GC] = "gc",
};

const char *reason_name(enum wait_reason reason)
{
	return reason_names[reason];
}

int reason_parse(const char *name)
{
	for (int reason = 0; reason < REASON_COUNT; reason++)
		if (g_str_equal(name, reason_names[reason]))
			return reason;
	return -EINVAL;
}

char *reason_list(void)
{
	return g_strjoinv(", ", (char **)reason_names);
}
