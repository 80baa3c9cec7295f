#include "exporter/model/span.h"

GArray *spans_new(void)
{
	return g_array_new(false, false, sizeof(struct span));
}

/* Spans nearly always come in order, so the search begins at the end. */
void spans_add(GArray *spans, struct span span)
{
	guint i = spans->len;

	if (span_empty(span))
		return;
	for (; i > 0; i--) {
		struct span other = g_array_index(spans, struct span, i - 1);

		if (other.to_ns < span.from_ns)
			break;
		if (other.from_ns <= span.to_ns) {
			span = span_join(span, other);
			g_array_remove_index(spans, i - 1);
		}
	}
	g_array_insert_val(spans, i, span);
}

struct span spans_extent(const GArray *spans)
{
	if (!spans->len)
		return (struct span){};
	return span_join(g_array_index(spans, struct span, 0),
			 g_array_index(spans, struct span, spans->len - 1));
}
