#include "exporter/sources/pending.h"

struct batch {
	int64_t cut_ns;
	GArray *samples;
};

static void batch_free(gpointer batch)
{
	g_array_unref(((struct batch *)batch)->samples);
	g_free(batch);
}

void pending_push(GQueue *pending, const struct cut *cut, GArray *samples)
{
	struct batch batch = { cut->monotonic_ns, samples };

	g_queue_push_tail(pending, g_memdup2(&batch, sizeof(batch)));
}

void pending_digest(GQueue *pending, const struct digest *digest)
{
	GList *link = pending->head;

	while (link && ((struct batch *)link->data)->cut_ns != digest->cut->monotonic_ns)
		link = link->next;

	const GArray *samples = link ? ((struct batch *)link->data)->samples : NULL;

	for (guint i = 0; samples && i < samples->len; i++)
		samples_append(digest->result->samples, &g_array_index(samples, struct sample, i));
	if (link && digest->is_final)
		batch_free(g_queue_pop_head(pending));
}

void pending_clear(GQueue *pending)
{
	g_queue_clear_full(pending, batch_free);
}
