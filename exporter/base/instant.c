#include "exporter/base/instant.h"

#include <errno.h>
#include <glib.h>
#include <string.h>

#include "exporter/base/clock.h"
#include "exporter/base/units.h"

/*
 * Larger numbers are milliseconds. This one is the year 5138 in seconds, and 1973 in milliseconds.
 */
#define FIRST_MILLISECONDS INT64_C(100000000000)
#define LAST_SECOND (INT64_MAX / NS_PER_SECOND - 1)

/*
 * Reads a fraction digit by digit, since a double's rounding could move a time across a window's
 * edge.
 */
static int parse_unix(const char *text, int64_t *ret_ns)
{
	char *rest;
	uint64_t whole = g_ascii_strtoull(text, &rest, 10);
	int64_t unit_ns = whole < FIRST_MILLISECONDS ? NS_PER_SECOND : NS_PER_MS;

	if (whole / (NS_PER_SECOND / unit_ns) > LAST_SECOND)
		return -EINVAL;
	*ret_ns = whole * unit_ns;
	if (*rest == '.')
		for (rest++; g_ascii_isdigit(*rest); rest++) {
			unit_ns /= 10;
			*ret_ns += (*rest - '0') * unit_ns;
		}
	return *rest ? -EINVAL : 0;
}

static int parse_rfc3339(const char *text, int64_t *ret_ns)
{
	g_autofree char *upper = g_ascii_strup(text, -1);
	char *space = strrchr(upper, ' ');

	if (space && space - upper > (int)strlen("2000-01-01"))
		*space = '+';

	g_autoptr(GDateTime) time = g_date_time_new_from_iso8601(upper, NULL);

	if (!time || g_date_time_to_unix(time) > LAST_SECOND)
		return -EINVAL;
	*ret_ns = MAX(g_date_time_to_unix(time), 0) * NS_PER_SECOND +
		  g_date_time_get_microsecond(time) * NS_PER_US;
	return 0;
}

int instant_parse(const char *text, int64_t now_ns, int64_t *ret_ns)
{
	int64_t ago_ns = 0;

	if (g_ascii_isdigit(text[0]))
		return strchr(text, ':') ? parse_rfc3339(text, ret_ns) : parse_unix(text, ret_ns);
	if (!g_str_equal(text, "now") &&
	    (!g_str_has_prefix(text, "now-") || duration_parse(text + strlen("now-"), &ago_ns) < 0))
		return -EINVAL;
	*ret_ns = MAX(now_ns - ago_ns, 0);
	return 0;
}
