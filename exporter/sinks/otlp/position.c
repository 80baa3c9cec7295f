#include "exporter/sinks/otlp/position.h"

#include <errno.h>
#include <inttypes.h>

#include "exporter/base/json.h"

/* The numbers are texts, since JSON's own are doubles. */
static bool read_number(const cJSON *json, const char *name, uint64_t max, guint64 *ret)
{
	const char *text = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(json, name));

	return text && g_ascii_string_to_unsigned(text, 10, 0, max, ret, NULL);
}

bool otlp_position_parse(const char *text, struct otlp_position *ret)
{
	AUTO(cJSON_Delete) cJSON *json = cJSON_Parse(text);
	guint64 start_ns, n_samples, n_pending;

	if (!read_number(json, "start_ns", INT64_MAX, &start_ns) ||
	    !read_number(json, "samples", UINT32_MAX, &n_samples) ||
	    !read_number(json, "pending", UINT32_MAX, &n_pending))
		return false;
	*ret = (struct otlp_position){ start_ns, n_samples, n_pending };
	return true;
}

int otlp_position_save(const char *path, const struct otlp_position *position, struct error *err)
{
	g_autofree char *text =
		g_strdup_printf("{\"start_ns\":\"%" PRId64 "\",\"samples\":\"%" PRIu32
				"\",\"pending\":\"%" PRIu64 "\"}\n",
				position->start_ns, position->n_samples, position->n_pending);
	g_autoptr(GError) error = NULL;

	if (!g_file_set_contents_full(path, text, -1, G_FILE_SET_CONTENTS_CONSISTENT, 0600, &error))
		return error_set(err, -EIO, "%s", error->message);
	return 0;
}
