#include "exporter/formats/format.h"

#include <errno.h>

int profile_format_choose(struct profile_request *request, const struct profile_format **ret,
			  struct error *err)
{
	/* The first is the default. */
	static const struct profile_format *const formats[] = { &pprof_format, &folded_format,
								&top_format, &svg_format,
								&json_format };
	g_autoptr(GString) names = g_string_new(NULL);

	for (size_t i = 0; i < G_N_ELEMENTS(formats); i++) {
		if (!request->format || g_str_equal(request->format, formats[i]->name)) {
			*ret = formats[i];
			request->detail = formats[i]->detail;
			request->wants_ratio = formats[i]->shows_ratio;
			request->shape.keeps_callers_first = formats[i]->shows_self;
			return 0;
		}
		g_string_append_printf(names, "%s%s", i ? ", " : "", formats[i]->name);
	}
	return error_set(err, -EINVAL, "bad format=%.80s: expected one of %s", request->format,
			 names->str);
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
