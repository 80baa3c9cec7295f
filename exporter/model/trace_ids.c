#include "exporter/model/trace_ids.h"

#include <string.h>

#define HEX_DIGITS "0123456789abcdef"

/* An id of zeroes means none. */
static bool take_id(char *ret, size_t digits, const char *value)
{
	if (strlen(value) != digits || strspn(value, HEX_DIGITS "ABCDEF") != digits)
		return false;
	for (size_t i = 0; i <= digits && strspn(value, "0") < digits; i++)
		ret[i] = g_ascii_tolower(value[i]);
	return true;
}

bool trace_ids_take(struct trace_ids *ids, const char *key, const char *value)
{
	if (g_str_equal(key, LABEL_TRACE_ID))
		return take_id(ids->trace, TRACE_ID_DIGITS, value);
	return g_str_equal(key, LABEL_SPAN_ID) && take_id(ids->span, SPAN_ID_DIGITS, value);
}

void trace_id_to_bytes(const char *id, size_t digits, uint8_t *ret)
{
	bool is_whole = strspn(id, HEX_DIGITS) == digits;

	for (size_t i = 0; i < digits / 2; i++)
		ret[i] = is_whole ? g_ascii_xdigit_value(id[2 * i]) * 16 +
					    g_ascii_xdigit_value(id[2 * i + 1]) :
				    0;
}

void trace_id_from_bytes(const uint8_t *bytes, size_t digits, char *ret)
{
	for (size_t i = 0; i < digits; i++)
		ret[i] = HEX_DIGITS[bytes[i / 2] >> (i % 2 ? 0 : 4) & 15];
	ret[digits] = '\0';
	if (strspn(ret, "0") == digits)
		ret[0] = '\0';
}

struct trace_ids labels_get_ids(const struct labels *labels)
{
	struct trace_ids ids = {};

	g_strlcpy(ids.trace, labels_get(labels, LABEL_TRACE_ID), sizeof(ids.trace));
	g_strlcpy(ids.span, labels_get(labels, LABEL_SPAN_ID), sizeof(ids.span));
	return ids;
}

bool labels_have_ids(const struct labels *labels)
{
	return labels_get(labels, LABEL_TRACE_ID)[0] || labels_get(labels, LABEL_SPAN_ID)[0];
}

bool labels_have_same_ids(const struct labels *a, const struct labels *b)
{
	return g_str_equal(labels_get(a, LABEL_TRACE_ID), labels_get(b, LABEL_TRACE_ID)) &&
	       g_str_equal(labels_get(a, LABEL_SPAN_ID), labels_get(b, LABEL_SPAN_ID));
}

struct labels *labels_with_ids(struct labels *labels, const struct trace_ids *ids)
{
	if (!ids->trace[0] && !ids->span[0] && !labels_have_ids(labels))
		return labels_ref(labels);
	return LABELS_WITH(labels, { LABEL_TRACE_ID, ids->trace }, { LABEL_SPAN_ID, ids->span });
}

static void drop_ids(struct labels **labels)
{
	AUTO(labels_unref) struct labels *old = *labels;

	*labels = labels_with_ids(old, &(struct trace_ids){});
}

void event_drop_inner_ids(struct event *event)
{
	event_unshare(event);
	for (guint i = 0; event->samples && i < event->samples->len; i++)
		drop_ids(&g_array_index(event->samples, struct sample, i).labels);
	for (guint i = 0; event->causes && i < event->causes->len; i++) {
		drop_ids(&g_array_index(event->causes, struct event, i).labels);
		event_drop_inner_ids(&g_array_index(event->causes, struct event, i));
	}
}

static gboolean is_empty(gpointer data, gpointer value G_GNUC_UNUSED, gpointer user G_GNUC_UNUSED)
{
	const struct sample *sample = data;

	return !sample->count && !sample->value;
}

GArray *window_samples_with_ids(const struct window *window)
{
	if (!window->traced->len)
		return g_array_ref(window->samples);

	g_autoptr(GHashTable) rest = sample_sums_new();
	GArray *samples = samples_new();

	for (guint i = 0; i < window->samples->len; i++)
		sample_sums_add(rest, &g_array_index(window->samples, struct sample, i), G_MAXUINT);
	for (guint i = 0; i < window->traced->len; i++) {
		const struct sample *traced = &g_array_index(window->traced, struct sample, i);
		AUTO(labels_unref)
		struct labels *labels = labels_with_ids(traced->labels, &(struct trace_ids){});
		struct sample plain = *traced;

		plain.labels = labels;

		struct sample *sum = g_hash_table_lookup(rest, &plain);

		if (!sum || sum->count < traced->count || sum->value < traced->value)
			continue;
		sum->count -= traced->count;
		sum->value -= traced->value;
		sum->objects -= MIN(traced->objects, sum->objects);
		samples_append(samples, traced);
	}
	g_hash_table_foreach_remove(rest, is_empty, NULL);
	sample_sums_list(rest, samples);
	return samples;
}
