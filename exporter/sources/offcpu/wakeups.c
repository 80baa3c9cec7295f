#include "exporter/sources/offcpu/wakeups.h"

#include "exporter/base/generations.h"
#include "exporter/sources/types.h"

const struct profile_type wakeups_type = {
	.is_measure = true,
	.name = "wakeups",
	.unit = UNIT_COUNT,
	.reasons = (const char *const[]){ "woken", NULL },
};

struct wakeups {
	GHashTable *samples; /* by program */
	struct stack *stack;
};

static void sample_free(gpointer sample)
{
	sample_clear(sample);
	g_free(sample);
}

struct wakeups *wakeups_new(void)
{
	struct wakeups wakeups = { g_hash_table_new_full(wide_key_hash, NULL, NULL, sample_free),
				   stack_new_marker("[woken]") };

	return g_memdup2(&wakeups, sizeof(wakeups));
}

void wakeups_free(struct wakeups *wakeups)
{
	g_hash_table_unref(wakeups->samples);
	stack_unref(wakeups->stack);
	g_free(wakeups);
}

void wakeups_clear(struct wakeups *wakeups)
{
	g_hash_table_remove_all(wakeups->samples);
}

void wakeups_add(struct wakeups *wakeups, uint64_t program, const struct labels *thread,
		 uint64_t count)
{
	struct sample *sample = g_hash_table_lookup(wakeups->samples, GSIZE_TO_POINTER(program));

	if (!sample) {
		sample = g_new(struct sample, 1);
		*sample = (struct sample){
			g_intern_string(wakeups_type.name),
			LABELS_NEW({ LABEL_CGROUP, labels_get(thread, LABEL_CGROUP) },
				   { LABEL_COMM, labels_get(thread, LABEL_COMM) },
				   { LABEL_REASON, wakeups_type.reasons[0] }),
			.stack = stack_ref(wakeups->stack),
		};
		g_hash_table_insert(wakeups->samples, GSIZE_TO_POINTER(program), sample);
	}
	sample->value += count;
}

void wakeups_list(const struct wakeups *wakeups, GArray *ret)
{
	GHashTableIter iterator;
	gpointer listed;

	g_hash_table_iter_init(&iterator, wakeups->samples);
	while (g_hash_table_iter_next(&iterator, NULL, &listed)) {
		struct sample sample = sample_copy(listed);

		g_array_append_val(ret, sample);
	}
}
