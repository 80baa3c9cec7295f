#include "exporter/sinks/store/events.h"

static guint length_of(const GArray *array)
{
	return array ? array->len : 0;
}

static void pack_samples(GString *out, struct dictionary_writer *dictionary, const GArray *samples)
{
	varint_append(out, length_of(samples));
	for (guint i = 0; i < length_of(samples); i++) {
		const struct sample *sample = &g_array_index(samples, struct sample, i);

		varint_append(out, dictionary_series_id(dictionary, sample));
		varint_append(out, sample->cpu);
		varint_append(out, sample->count);
		varint_append(out, sample->value);
	}
}

static void pack_event(GString *out, struct dictionary_writer *dictionary,
		       const struct event *event, int64_t base_ns)
{
	size_t start = delimited_begin(out);

	varint_append(out, (uint64_t)event->end_ns - base_ns);
	varint_append(out, event->duration_ns);
	varint_append(out, event->tid);
	varint_append(out, event->cpu);
	varint_append(out, dictionary_labels_id(dictionary, event->type ?: "", event->labels));
	varint_append(out, 0); /* see unpack_details() */
	varint_append(out, event->stack ? dictionary_stack_id(dictionary, event->stack) : 0);
	varint_append(out, event->count);
	pack_samples(out, dictionary, event->samples);
	varint_append(out, length_of(event->causes));
	for (guint i = 0; i < length_of(event->causes); i++)
		pack_event(out, dictionary, &g_array_index(event->causes, struct event, i),
			   event->end_ns - event->duration_ns);
	delimited_end(out, start);
}

void events_write(struct database *database, struct dictionary_writer *dictionary,
		  const struct window *window)
{
	g_autoptr(GString) entries = g_string_new(NULL);
	int64_t longest_ns = 0;

	if (!window->events->len)
		return;
	for (guint i = 0; i < window->events->len; i++) {
		const struct event *event = &g_array_index(window->events, struct event, i);

		pack_event(entries, dictionary, event, window->start_ns);
		longest_ns = MAX(longest_ns, event->duration_ns);
	}

	sqlite3_stmt *insert = database_start(
		database,
		"INSERT INTO stalls(start_ns, end_ns, longest_ns, entries) VALUES (?, ?, ?, ?)",
		window->start_ns, window->end_ns, longest_ns);

	bind_packed(database, insert, 4, entries);
	database_finish(database, insert);
}

/* Leaves the labels' id in `ret_labels`, since most events are too short to be worth a lookup. */
static struct event unpack_head(struct unpacker *in, int64_t base_ns, uint64_t *ret_labels)
{
	struct event event = { .end_ns = base_ns + unpack_number(in) };

	event.duration_ns = unpack_number(in);
	event.tid = unpack_number(in);
	event.cpu = unpack_number(in);
	*ret_labels = unpack_number(in);
	return event;
}

static const char *type_of(struct dictionary *dictionary, uint64_t labels)
{
	return g_intern_string(dictionary_type(dictionary, labels));
}

static GArray *unpack_samples(struct unpacker *in, struct dictionary *dictionary)
{
	GArray *samples = NULL;

	for (uint64_t left = unpack_number(in); left && !unpacker_done(in); left--) {
		struct sample sample = dictionary_sample(dictionary, unpack_number(in));

		sample.cpu = unpack_number(in);
		sample.count = unpack_number(in);
		sample.value = unpack_number(in);
		samples = samples ?: samples_new();
		g_array_append_val(samples, sample);
	}
	return samples;
}

static void add_holder(struct event *event, struct dictionary *dictionary, uint64_t id)
{
	AUTO(labels_unref) struct labels *holder = dictionary_labels(dictionary, id);
	struct label items[LABELS_MAX + 1] = { { LABEL_RELATION, RELATION_HELD_CPU } };

	memcpy(items + 1, holder->items, holder->count * sizeof(*items));
	event_add_cause(event, labels_new(items, holder->count + 1));
}

/* All between the head and the causes. The first release knew one cause, and gave it a place. */
static void unpack_details(struct unpacker *in, struct dictionary *dictionary, struct event *event)
{
	uint64_t holder = unpack_number(in), node = unpack_number(in);

	if (holder)
		add_holder(event, dictionary, holder);
	event->stack = node ? dictionary_stack(dictionary, node) : NULL;
	event->count = unpack_number(in);
	event->samples = unpack_samples(in, dictionary);
}

static void unpack_causes(struct unpacker *in, struct dictionary *dictionary, struct event *event)
{
	for (uint64_t left = unpack_number(in); left && !unpacker_done(in); left--) {
		struct unpacker entry = unpack_entry(in);
		uint64_t labels;
		struct event cause =
			unpack_head(&entry, (uint64_t)event->end_ns - event->duration_ns, &labels);

		cause.labels = dictionary_labels(dictionary, labels);
		unpack_details(&entry, dictionary, &cause);
		event->causes = event->causes ?: events_new();
		g_array_append_val(event->causes, cause);
	}
}

/* Most windows have the same labels, so `rejected` has the ids of those that failed. */
static void offer_event(struct unpacker *in, struct dictionary *dictionary, struct event_list *list,
			int64_t start_ns, GHashTable *rejected)
{
	uint64_t labels;
	struct event event = unpack_head(in, start_ns, &labels);

	if (event.duration_ns < event_list_threshold_ns(list) ||
	    !span_holds(list->span, event.end_ns) ||
	    g_hash_table_contains(rejected, GSIZE_TO_POINTER(labels)))
		return;
	event.type = type_of(dictionary, labels);
	event.labels = dictionary_labels(dictionary, labels);
	if (event_list_wants(list, &event)) {
		unpack_details(in, dictionary, &event);
		unpack_causes(in, dictionary, &event);
		if (!dictionary->database->error)
			event_list_offer(list, &event);
	} else if (list->selection && !selection_has_process(list->selection, event.labels)) {
		g_hash_table_add(rejected, GSIZE_TO_POINTER(labels));
	}
	event_clear(&event);
}

void events_read(struct dictionary *dictionary, struct event_list *list, struct span span)
{
	sqlite3_stmt *rows = database_start(dictionary->database,
					    "SELECT start_ns, longest_ns, entries FROM stalls"
					    " WHERE end_ns > ? AND start_ns < ?",
					    span.from_ns, span.to_ns);
	g_autoptr(GHashTable) rejected = g_hash_table_new(NULL, NULL);

	while (database_step(dictionary->database, rows)) {
		if (sqlite3_column_int64(rows, 1) < event_list_threshold_ns(list))
			continue;

		AUTO_UNPACKER struct unpacker in = unpack_column(dictionary->database, rows, 2);

		while (!unpacker_done(&in)) {
			struct unpacker entry = unpack_entry(&in);

			offer_event(&entry, dictionary, list, sqlite3_column_int64(rows, 0),
				    rejected);
		}
	}
}
