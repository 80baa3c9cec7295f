#include "exporter/query/recordings.h"

struct recording {
	char *id, *remark;
	struct window *window;
};

struct recordings {
	GMutex lock;
	GQueue kept; /* struct recording, the oldest first */
	size_t n_samples;
};

static size_t count_samples(const struct window *window)
{
	return (size_t)window->samples->len + window->traced->len;
}

static void drop_oldest(struct recordings *recordings)
{
	struct recording *recording = g_queue_pop_head(&recordings->kept);

	recordings->n_samples -= count_samples(recording->window);
	window_unref(recording->window);
	g_free(recording->id);
	g_free(recording->remark);
	g_free(recording);
}

struct recordings *recordings_new(void)
{
	struct recordings *recordings = g_new0(struct recordings, 1);

	g_mutex_init(&recordings->lock);
	return recordings;
}

void recordings_free(struct recordings *recordings)
{
	if (!recordings)
		return;
	while (recordings->kept.length)
		drop_oldest(recordings);
	g_mutex_clear(&recordings->lock);
	g_free(recordings);
}

char *recordings_add(struct recordings *recordings, struct window *window, const char *remark)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&recordings->lock);
	/* The id is random, so that a link from before a restart finds no other recording. */
	struct recording recording = { g_strdup_printf("%08x%04x", g_random_int(),
						       g_random_int() & 0xffff),
				       g_strdup(remark), window_ref(window) };

	recordings->n_samples += count_samples(window);
	while (recordings->kept.length >= RECORDINGS_MAX ||
	       (recordings->kept.length && recordings->n_samples > RECORDINGS_MAX_SAMPLES))
		drop_oldest(recordings);
	g_queue_push_tail(&recordings->kept, g_memdup2(&recording, sizeof(recording)));
	return g_strdup(recording.id);
}

struct window *recordings_find(struct recordings *recordings, const char *id, char **ret_remark)
{
	if (!recordings)
		return NULL;

	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&recordings->lock);

	for (GList *link = recordings->kept.head; link; link = link->next) {
		struct recording *recording = link->data;

		if (g_str_equal(recording->id, id)) {
			*ret_remark = g_strdup(recording->remark);
			return window_ref(recording->window);
		}
	}
	return NULL;
}
