#include "exporter/profile/format.h"

#include <errno.h>

int profile_format_find(const char *name, const struct profile_format **ret, struct error *err)
{
	static const struct profile_format *const formats[] = { &pprof_format, &folded_format,
								&top_format, &svg_format,
								&json_format };
	g_autoptr(GString) names = g_string_new(NULL);

	for (size_t i = 0; i < G_N_ELEMENTS(formats); i++) {
		*ret = formats[i];
		if (g_str_equal(name, formats[i]->name))
			return 0;
		g_string_append_printf(names, "%s%s", i ? ", " : "", formats[i]->name);
	}
	return error_set(err, -EINVAL, "one of %s", names->str);
}

int profile_format_write(const struct profile_format *format, const struct profile_answer *answer,
			 GBytes **ret, struct error *err)
{
	*ret = format->write(answer);
	if (*ret)
		return 0;
	return error_set(
		err, -EINVAL,
		"as %s this profile is above the limit of %d MB: shorten the range, add a filter or use format=top",
		format->name, FORMAT_MAX_BYTES >> 20);
}
