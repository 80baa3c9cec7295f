#include "exporter/formats/metrics/number.h"

#include <glib.h>
#include <math.h>
#include <string.h>

/* Writes `digits` with a point before the last `decimals` of them. */
static char *put_decimal(char *out, uint64_t digits, int decimals)
{
	char text[NUMBER_MAX_BYTES];
	char *start = text + sizeof(text);

	for (; decimals && digits % 10 == 0; decimals--)
		digits /= 10;
	do {
		*--start = '0' + digits % 10;
		digits /= 10;
		if (--decimals == 0)
			*--start = '.';
	} while (digits || decimals >= 0);
	return mempcpy(out, start, text + sizeof(text) - start);
}

char *number_put_integer(char *out, uint64_t value)
{
	return put_decimal(out, value, 0);
}

static char *put_slowly(char *out, double value)
{
	static const char *const formats[] = { "%.15g", "%.16g", "%.17g" };

	for (size_t i = 0; i < G_N_ELEMENTS(formats); i++)
		if (g_ascii_strtod(g_ascii_formatd(out, NUMBER_MAX_BYTES, formats[i], value),
				   NULL) == value)
			break;
	return out + strlen(out);
}

char *number_put_double(char *out, double value)
{
	if (isnan(value))
		return mempcpy(out, "NaN", 3);
	if (isinf(value))
		return mempcpy(out, value > 0 ? "+Inf" : "-Inf", 4);

	/*
	 * Most values are whole ticks, microseconds or nanoseconds. Below 2^53 both operands of the
	 * division are exact, so it rounds just as a parser of the decimal does.
	 */
	double scale = 1;

	for (int decimals = 0; decimals <= 9 && value >= 0 && value * scale < 0x1p53;
	     decimals += 3) {
		int64_t digits = llrint(value * scale);

		if (digits / scale == value)
			return put_decimal(out, digits, decimals);
		scale *= 1000;
	}
	return put_slowly(out, value);
}
