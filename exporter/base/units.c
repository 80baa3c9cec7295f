#include "exporter/base/units.h"

#include <errno.h>
#include <glib.h>
#include <string.h>

#include "exporter/base/clock.h"

#define DIGITS "0123456789"
#define NS_PER_DAY (86400 * NS_PER_SECOND)

static const struct {
	const char *name;
	int64_t ns;
} duration_units[] = {
	{ "y", 365 * NS_PER_DAY },     { "w", 7 * NS_PER_DAY },	    { "d", NS_PER_DAY },
	{ "h", 3600 * NS_PER_SECOND }, { "m", 60 * NS_PER_SECOND }, { "s", NS_PER_SECOND },
	{ "ms", NS_PER_MS },
};

int duration_parse(const char *text, int64_t *ret_ns)
{
	const char *rest = strcmp(text, "0") == 0 ? "" : text;
	int64_t total_ns = 0;

	for (size_t i = 0; i < G_N_ELEMENTS(duration_units); i++) {
		size_t digits = strspn(rest, DIGITS);
		size_t letters = strcspn(rest + digits, DIGITS);
		int64_t ns;

		if (!digits || letters != strlen(duration_units[i].name) ||
		    strncmp(rest + digits, duration_units[i].name, letters) != 0)
			continue;
		if (__builtin_mul_overflow(g_ascii_strtoull(rest, NULL, 10), duration_units[i].ns,
					   &ns) ||
		    __builtin_add_overflow(total_ns, ns, &total_ns))
			return -ERANGE;
		rest += digits + letters;
	}
	if (!*text || *rest)
		return -EINVAL;
	*ret_ns = total_ns;
	return 0;
}

/* Returns the power of two that a unit stands for, or -EINVAL. */
static int size_unit_shift(const char *unit)
{
	static const char prefixes[] = "KMGTP";

	if (strcmp(unit, "B") == 0)
		return 0;

	const char *prefix = *unit ? strchr(prefixes, *unit) : NULL;

	if (!prefix || (strcmp(unit + 1, "B") != 0 && strcmp(unit + 1, "iB") != 0))
		return -EINVAL;
	return 10 * (prefix - prefixes + 1);
}

int size_parse(const char *text, int64_t *ret_bytes)
{
	const char *unit = text + strspn(text, DIGITS);

	if (unit == text)
		return -EINVAL;
	if (unit[0] == '.' && g_ascii_isdigit(unit[1]))
		unit += 1 + strspn(unit + 1, DIGITS);

	int shift = strcmp(text, "0") == 0 ? 0 : size_unit_shift(unit);

	if (shift < 0)
		return shift;

	double bytes = g_ascii_strtod(text, NULL) * (INT64_C(1) << shift);

	if (bytes >= 0x1p63)
		return -ERANGE;
	*ret_bytes = bytes;
	return 0;
}
