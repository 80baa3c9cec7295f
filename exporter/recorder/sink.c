#include "exporter/recorder/sink.h"

struct sink_set {
	const struct sink *const *table;
	GPtrArray *states; /* of the sinks that are open, which are the table's first */
	GRWLock lock;	   /* closing a sink takes it for writing */
};

int sink_set_new(const struct sink *const *table, const struct config *config,
		 struct sink_set **ret, struct error *err)
{
	struct sink_set *set = g_new0(struct sink_set, 1);

	set->table = table;
	set->states = g_ptr_array_new();
	g_rw_lock_init(&set->lock);
	for (const struct sink *const *sink = table; *sink; sink++) {
		void *state = NULL;
		int r = (*sink)->open(set, config, &state, err);

		if (r < 0) {
			sink_set_free(set);
			return r;
		}
		g_ptr_array_add(set->states, state);
	}
	*ret = set;
	return 0;
}

void sink_set_free(struct sink_set *set)
{
	if (!set)
		return;
	for (guint i = set->states->len; i--;) {
		/* An earlier sink's thread may still pass windows on, but no longer to this one. */
		g_rw_lock_writer_lock(&set->lock);

		void *state = g_ptr_array_steal_index(set->states, i);

		g_rw_lock_writer_unlock(&set->lock);
		set->table[i]->close(state);
	}
	g_ptr_array_unref(set->states);
	g_rw_lock_clear(&set->lock);
	g_free(set);
}

void *sink_set_state(const struct sink_set *set, const struct sink *sink)
{
	for (guint i = 0; i < set->states->len; i++)
		if (set->table[i] == sink)
			return set->states->pdata[i];
	return NULL;
}

void sink_set_pass_on(struct sink_set *set, const struct sink *from, struct window *window)
{
	g_rw_lock_reader_lock(&set->lock);
	for (guint i = 0; i < set->states->len; i++)
		if (set->table[i]->follows == from)
			set->table[i]->add_window(set->states->pdata[i], window);
	g_rw_lock_reader_unlock(&set->lock);
}
