#include "exporter/sinks/store/traced.h"

#include "exporter/model/trace_ids.h"

struct packed_ids {
	uint8_t trace[TRACE_ID_DIGITS / 2], span[SPAN_ID_DIGITS / 2];
};

bool traced_is_stored(struct database *database)
{
	return database_number(database, "SELECT count(*) FROM sqlite_master WHERE name = 'spans'");
}

static void pack_ids(GString *out, const struct labels *labels)
{
	struct packed_ids ids;

	trace_id_to_bytes(labels_get(labels, LABEL_TRACE_ID), TRACE_ID_DIGITS, ids.trace);
	trace_id_to_bytes(labels_get(labels, LABEL_SPAN_ID), SPAN_ID_DIGITS, ids.span);
	bytes_append(out, &ids, sizeof(ids));
}

static void pack_sample(GString *out, struct dictionary_writer *dictionary,
			const struct sample *sample)
{
	AUTO(labels_unref)
	struct labels *labels = labels_with_ids(sample->labels, &(struct trace_ids){});

	varint_append(out,
		      dictionary_series_id_of(dictionary, sample->type, labels, sample->stack));
	varint_append(out, sample->cpu);
	varint_append(out, sample->count);
	varint_append(out, sample->value);
}

void traced_write(struct database *database, struct dictionary_writer *dictionary,
		  const struct window *window)
{
	const struct sample *first = (void *)window->traced->data, *next = first;
	guint left = window->traced->len;

	if (!left)
		return;

	g_autoptr(GString) ids = g_string_new(NULL), entries = g_string_new(NULL);

	for (; left; first = next) {
		size_t start = delimited_begin(entries);

		pack_ids(ids, first->labels);
		for (; left && labels_have_same_ids(first->labels, next->labels); left--)
			pack_sample(entries, dictionary, next++);
		delimited_end(entries, start);
	}

	sqlite3_stmt *insert = database_start(
		database, "INSERT INTO spans(start_ns, ids, entries) VALUES (?, ?, ?)",
		window->start_ns);

	bind_packed(database, insert, 2, ids);
	bind_packed(database, insert, 3, entries);
	database_finish(database, insert);
}

static void unpack_span(struct dictionary *dictionary, struct unpacker in,
			const struct packed_ids *packed, GArray *samples)
{
	struct trace_ids ids;

	trace_id_from_bytes(packed->trace, TRACE_ID_DIGITS, ids.trace);
	trace_id_from_bytes(packed->span, SPAN_ID_DIGITS, ids.span);
	while (!unpacker_done(&in) && !dictionary->database->error) {
		struct sample sample = dictionary_sample(dictionary, unpack_number(&in));
		AUTO(labels_unref) struct labels *plain = sample.labels;

		sample.labels = labels_with_ids(plain, &ids);
		sample.cpu = unpack_number(&in);
		sample.count = unpack_number(&in);
		sample.value = unpack_number(&in);
		g_array_append_val(samples, sample);
	}
}

/* NULL stands for any id. */
struct wanted_ids {
	const char *trace, *span;
	struct packed_ids packed;
};

static bool is_wanted(const struct wanted_ids *wanted, const struct packed_ids *ids)
{
	return (!wanted->trace || !memcmp(wanted->packed.trace, ids->trace, sizeof(ids->trace))) &&
	       (!wanted->span || !memcmp(wanted->packed.span, ids->span, sizeof(ids->span)));
}

static void read_row(struct dictionary *dictionary, sqlite3_stmt *row,
		     const struct wanted_ids *wanted, GArray *samples)
{
	AUTO_UNPACKER struct unpacker ids = unpack_column(dictionary->database, row, 0);
	AUTO_UNPACKER struct unpacker entries = {};
	const struct packed_ids *all = (const void *)ids.at;
	size_t n_passed = 0;

	for (size_t i = 0; i < unpacker_left(&ids) / sizeof(*all); i++) {
		if (!is_wanted(wanted, &all[i]))
			continue;
		if (!n_passed)
			entries = unpack_column(dictionary->database, row, 1);
		while (n_passed++ < i)
			unpack_entry(&entries);
		unpack_span(dictionary, unpack_entry(&entries), &all[i], samples);
	}
}

void traced_read(struct dictionary *dictionary, struct span span, const struct selection *selection,
		 GArray *samples)
{
	struct wanted_ids wanted = {
		.trace = selection ? selection_wanted(selection, LABEL_TRACE_ID) : NULL,
		.span = selection ? selection_wanted(selection, LABEL_SPAN_ID) : NULL,
	};

	if (!traced_is_stored(dictionary->database))
		return;
	trace_id_to_bytes(wanted.trace ?: "", TRACE_ID_DIGITS, wanted.packed.trace);
	trace_id_to_bytes(wanted.span ?: "", SPAN_ID_DIGITS, wanted.packed.span);

	sqlite3_stmt *rows = database_start(
		dictionary->database,
		"SELECT ids, entries FROM spans WHERE start_ns >= ? AND start_ns < ?", span.from_ns,
		span.to_ns);

	while (database_step(dictionary->database, rows))
		read_row(dictionary, rows, &wanted, samples);
}
