/*
 * pprof's format. Protobuf messages that follow each other parse as one, with their repeated fields
 * joined, so each string, function, location and sample is packed when it is first needed. No tree
 * of messages is built, and ids run from 1 in order, as Parca requires.
 */
#include "exporter/base/gzip.h"
#include "exporter/profile/format.h"
#include "exporter/profile/pprof.pb-c.h"

/* Addresses are offsets in their files, so each mapping begins at 0. This is past any offset. */
#define MAPPING_LIMIT (UINT64_C(1) << 40)
#define MAX_LABELS 12

struct writer {
	GByteArray *out;
	bool has_lines;
	GHashTable *strings;
	struct numbering mappings;  /* pair(path, build id) */
	struct numbering functions; /* pair(name, file) */
	uint32_t n_locations;
};

static void emit(struct writer *writer, const Pprof__Profile *part)
{
	guint at = writer->out->len;

	g_byte_array_set_size(writer->out, at + pprof__profile__get_packed_size(part));
	pprof__profile__pack(part, writer->out->data + at);
}

/* Appends one element to a repeated field of the profile. */
#define EMIT(writer, field, element)                         \
	do {                                                 \
		Pprof__Profile part_ = PPROF__PROFILE__INIT; \
		typeof(*part_.field) element_ = (element);   \
                                                             \
		part_.n_##field = 1;                         \
		part_.field = &element_;                     \
		emit((writer), &part_);                      \
	} while (0)

/* `text` must outlive the writer. */
static uint32_t string(struct writer *writer, const char *text)
{
	gpointer index;

	if (!g_hash_table_lookup_extended(writer->strings, text, NULL, &index)) {
		index = GUINT_TO_POINTER(g_hash_table_size(writer->strings));
		g_hash_table_insert(writer->strings, (char *)text, index);
		EMIT(writer, strings, (char *)text);
	}
	return GPOINTER_TO_UINT(index);
}

static uint32_t mapping_id(struct writer *writer, const struct frame *frame)
{
	Pprof__Mapping mapping = PPROF__MAPPING__INIT;

	mapping.filename = string(writer, frame->mapping);
	mapping.build_id = string(writer, frame->build_id);
	mapping.id = numbering_find(&writer->mappings, pair(mapping.filename, mapping.build_id));
	if (mapping.id)
		return mapping.id;

	mapping.id = numbering_add(&writer->mappings, pair(mapping.filename, mapping.build_id));
	mapping.memory_limit = MAPPING_LIMIT;
	/* Without these, pprof would look for the file to name its frames again. */
	mapping.has_functions = mapping.has_filenames = true;
	mapping.has_line_numbers = mapping.has_inline_frames = true;
	EMIT(writer, mappings, &mapping);
	return mapping.id;
}

static uint32_t function_id(struct writer *writer, const struct frame_line *line)
{
	Pprof__Function function = PPROF__FUNCTION__INIT;

	function.name = string(writer, line->function);
	function.filename = string(writer, line->file);
	function.id = numbering_find(&writer->functions, pair(function.name, function.filename));
	if (!function.id) {
		function.id =
			numbering_add(&writer->functions, pair(function.name, function.filename));
		EMIT(writer, functions, &function);
	}
	return function.id;
}

static uint32_t write_location(struct writer *writer, const struct frame *frame)
{
	g_autofree Pprof__Line *lines = g_new(Pprof__Line, frame->n_lines);
	g_autofree Pprof__Line **pointers = g_new(Pprof__Line *, frame->n_lines);
	Pprof__Location location = PPROF__LOCATION__INIT;

	for (uint32_t i = 0; i < frame->n_lines; i++) {
		lines[i] = (Pprof__Line)PPROF__LINE__INIT;
		lines[i].function_id = function_id(writer, &frame->lines[i]);
		lines[i].line = writer->has_lines ? frame->lines[i].line : 0;
		pointers[i] = &lines[i];
	}
	location.id = ++writer->n_locations;
	location.mapping_id = mapping_id(writer, frame);
	location.address = writer->has_lines ? frame->offset : 0;
	location.n_lines = frame->n_lines;
	location.lines = pointers;
	EMIT(writer, locations, &location);
	return location.id;
}

struct label_list {
	size_t count;
	Pprof__Label labels[MAX_LABELS], *pointers[MAX_LABELS];
};

/* pprof cannot hold an empty text or a zero, so those are left out. */
static void add_label(struct writer *writer, struct label_list *list, const char *key,
		      const char *text, int64_t number)
{
	Pprof__Label *label = &list->labels[list->count];

	if (!text[0] && !number)
		return;
	*label = (Pprof__Label)PPROF__LABEL__INIT;
	label->key = string(writer, key);
	label->str = string(writer, text);
	label->num = number;
	list->pointers[list->count++] = label;
}

static void add_labels(struct writer *writer, struct label_list *list, const struct labels *labels,
		       const struct stall *stall)
{
	add_label(writer, list, "cgroup", labels->cgroup, 0);
	add_label(writer, list, "comm", labels->comm, 0);
	add_label(writer, list, "thread", labels->thread, 0);
	add_label(writer, list, "reason", labels->reason, 0);
	add_label(writer, list, "pid", "", labels->pid);
	add_label(writer, list, "tid", "", stall->tid);
	if (!stall->holder)
		return;
	add_label(writer, list, "holder_cgroup", stall->holder->cgroup, 0);
	add_label(writer, list, "holder_comm", stall->holder->comm, 0);
	add_label(writer, list, "holder_pid", "", stall->holder->pid);
}

/* The locations of one profile's frames. */
struct locations {
	uint32_t *by_frame;
	GHashTable *by_group;
};

static uint64_t group_location(struct writer *writer, GHashTable *by_group, const char *group)
{
	if (!g_hash_table_contains(by_group, group)) {
		AUTO(frame_unref) struct frame *frame = frame_new_named("", group);

		/* The writer is to borrow these texts, and not the frame's copies of them. */
		string(writer, group);
		g_hash_table_insert(by_group, (char *)group,
				    GUINT_TO_POINTER(write_location(writer, frame)));
	}
	return GPOINTER_TO_UINT(g_hash_table_lookup(by_group, group));
}

static void locate(struct writer *writer, const struct profile *profile,
		   const struct profile_sample *sample, struct locations *locations, GArray *ids)
{
	uint64_t id;

	g_array_set_size(ids, 0);
	for (uint32_t node = sample->node; node; node = profile_caller(profile, node)) {
		uint32_t *known = &locations->by_frame[profile_frame_number(profile, node)];

		id = *known = *known ?: write_location(writer, profile_frame(profile, node));
		g_array_append_val(ids, id);
	}
	if (sample->group) {
		id = group_location(writer, locations->by_group, sample->group);
		g_array_append_val(ids, id);
	}
}

static void write_samples(struct writer *writer, const struct profile_answer *answer, bool is_base)
{
	const struct profile *profile = is_base ? answer->base : answer->profile;
	double scale = is_base ? -profile_answer_base_scale(answer) : 1, carry[3] = {};
	bool has_objects = g_str_equal(profile->type, TYPE_ALLOC);
	g_autofree uint32_t *by_frame = g_new0(uint32_t, profile->frames->len);
	g_autoptr(GHashTable) by_group = g_hash_table_new(g_str_hash, g_str_equal);
	g_autoptr(GArray) ids = g_array_new(false, false, sizeof(uint64_t));

	for (uint32_t number = 1;
	     number <= profile->samples.count && writer->out->len <= FORMAT_MAX_BYTES; number++) {
		struct profile_sample sample = profile_sample(profile, number);
		int64_t values[3] = { round_carrying(scale * sample.count, &carry[0]),
				      round_carrying(scale * sample.objects, &carry[1]) };
		Pprof__Sample message = PPROF__SAMPLE__INIT;
		struct label_list list;

		values[1 + has_objects] = round_carrying(scale * sample.value, &carry[2]);
		list.count = 0;
		add_labels(writer, &list, sample.labels, &answer->stall);
		add_label(writer, &list, "pprof::base", is_base ? "true" : "", 0);
		locate(writer, profile, &sample, &(struct locations){ by_frame, by_group }, ids);
		message.n_location_ids = ids->len;
		message.location_ids = (uint64_t *)ids->data;
		message.n_values = 2 + has_objects;
		message.values = values;
		message.n_labels = list.count;
		message.labels = list.pointers;
		EMIT(writer, samples, &message);
	}
}

/* pprof takes the first mapping for the program, so that is the file of the heaviest stack's root.
 */
static void write_main_mapping(struct writer *writer, const struct profile *profile)
{
	struct profile_sample heaviest = {};
	const struct frame *root = NULL;

	for (uint32_t number = 1; number <= profile->samples.count; number++)
		if (profile_sample(profile, number).value > heaviest.value)
			heaviest = profile_sample(profile, number);
	for (uint32_t node = heaviest.node; node; node = profile_caller(profile, node))
		if (profile_frame(profile, node)->mapping[0])
			root = profile_frame(profile, node);
	if (root)
		mapping_id(writer, root);
}

static void write_header(struct writer *writer, const struct profile *profile, const char *type)
{
	Pprof__ValueType count = PPROF__VALUE_TYPE__INIT, value = PPROF__VALUE_TYPE__INIT;
	Pprof__ValueType objects = PPROF__VALUE_TYPE__INIT;
	Pprof__Profile header = PPROF__PROFILE__INIT;
	bool has_objects = g_str_equal(profile->type, TYPE_ALLOC);

	count.type = string(writer, "samples");
	count.unit = string(writer, "count");
	/* Tools know allocations by the names in Go's profiles. */
	objects.type = string(writer, has_objects ? "alloc_objects" : "");
	objects.unit = count.unit;
	value.type = string(writer, has_objects ? "alloc_space" : type);
	value.unit = string(writer, type_unit(profile->type));
	header.n_sample_types = 2 + has_objects;
	header.sample_types =
		(Pprof__ValueType *[]){ &count, has_objects ? &objects : &value, &value };
	header.period_type = &value;
	header.period = MAX(profile->period, 1);
	header.time_nanos = profile_span(profile).from_ns;
	header.duration_nanos = MAX(profile->covered_ns, 1);
	emit(writer, &header);
}

static GBytes *pprof_write(const struct profile_answer *answer)
{
	g_autoptr(GByteArray) out = g_byte_array_new();
	g_autoptr(GHashTable) strings = g_hash_table_new(g_str_hash, g_str_equal);
	g_auto(GStrv) notes = profile_answer_notes(answer);
	/* Pyroscope refuses a sample type that is not a word. */
	g_autofree char *type = g_strcanon(g_strdup(answer->profile->type),
					   G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS, '_');
	struct writer writer = { .out = out, .strings = strings, .has_lines = !answer->coarsened };

	string(&writer, "");
	write_header(&writer, answer->profile, type);
	for (char **note = notes; *note; note++)
		EMIT(&writer, comments, string(&writer, *note));
	write_main_mapping(&writer, answer->profile);
	write_samples(&writer, answer, false);
	if (answer->base)
		write_samples(&writer, answer, true);

	numbering_clear(&writer.mappings);
	numbering_clear(&writer.functions);
	return out->len > FORMAT_MAX_BYTES ? NULL : gzip_compress(out->data, out->len);
}

const struct profile_format pprof_format = {
	.name = "pprof",
	.content_type = "application/octet-stream",
	.detail = DETAIL_FULL,
	.write = pprof_write,
};
