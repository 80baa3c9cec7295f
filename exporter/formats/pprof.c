/*
 * pprof's format. The fields of a protobuf message may come in any order, so each string, mapping
 * and function is written when it is first needed, and no tree of messages is built. Ids run from 1
 * in order, as Parca requires.
 */
#include "exporter/formats/pprof.h"

#include "exporter/base/gzip.h"
#include "exporter/base/hash.h"
#include "exporter/base/protobuf.h"
#include "exporter/formats/format.h"
#include "exporter/model/event_facts.h"

/* Addresses are offsets in their files, so each mapping begins at 0. This is past any offset. */
#define MAPPING_LIMIT (UINT64_C(1) << 40)

/* A smaller profile is sent uncompressed, which takes less time than compressing it would. */
#define MAX_UNCOMPRESSED_BYTES (1 << 20)

/* The numbers of the fields in pprof's profile.proto, a message to a line. */
/* clang-format off */
enum field {
	SAMPLE_TYPE = 1, SAMPLE, MAPPING, LOCATION, FUNCTION, STRING,
		TIME_NANOS = 9, DURATION_NANOS, PERIOD_TYPE, PERIOD, COMMENT,
	VALUE_TYPE = 1, VALUE_UNIT,
	SAMPLE_LOCATIONS = 1, SAMPLE_VALUES, SAMPLE_LABEL,
	LABEL_KEY = 1, LABEL_TEXT, LABEL_NUMBER,
	MAPPING_ID = 1, MAPPING_END = 3, MAPPING_FILE = 5, MAPPING_BUILD_ID,
		HAS_FUNCTIONS, HAS_FILENAMES, HAS_LINE_NUMBERS, HAS_INLINE_FRAMES,
	LOCATION_ID = 1, LOCATION_MAPPING, LOCATION_ADDRESS, LOCATION_LINE,
	LINE_FUNCTION = 1, LINE_NUMBER,
	FUNCTION_ID = 1, FUNCTION_NAME, FUNCTION_FILE = 4, FUNCTION_START_LINE,
};
/* clang-format on */

struct writer {
	GString *out;
	/*
	 * A sample and a location are built in these, while the strings and functions that they
	 * refer to are appended to `out`.
	 */
	GString *sample, *location;
	bool has_lines;

	/* Strings are known by their addresses, which a profile's frames share. */
	struct numbering strings;
	GHashTable *label_texts;
	GHashTable *frame_texts; /* while the base is written, those of the other profile */

	struct numbering mappings;  /* pair(path, build id) */
	struct numbering names;	    /* pair(name, file) */
	struct numbering functions; /* pair(number in `names`, start line) */
	uint32_t n_locations;
};

/* Moves a message from `part` to the profile. */
static void put_part(struct writer *writer, enum field field, GString *part)
{
	protobuf_put_bytes(writer->out, field, part->str, part->len);
	part->len = 0;
}

/* `text` must outlive the writer. */
static uint32_t string(struct writer *writer, const char *text)
{
	uint32_t index = text[0] ? numbering_find(&writer->strings, (uintptr_t)text) : 0;

	if (index || !text[0])
		return index;
	protobuf_put_text(writer->out, STRING, text);
	return numbering_add(&writer->strings, (uintptr_t)text);
}

static uint32_t frame_string(struct writer *writer, const char *text)
{
	const char *same =
		writer->frame_texts ? g_hash_table_lookup(writer->frame_texts, text) : NULL;

	return string(writer, same ?: text);
}

static uint32_t label_string(struct writer *writer, const char *text)
{
	const char *same = g_hash_table_lookup(writer->label_texts, text);

	if (!same)
		g_hash_table_add(writer->label_texts, (char *)text);
	return string(writer, same ?: text);
}

static uint32_t mapping_id(struct writer *writer, const struct frame *frame)
{
	uint32_t file = frame_string(writer, frame->mapping),
		 build_id = frame_string(writer, frame->build_id);
	uint32_t id = numbering_find(&writer->mappings, pair(file, build_id));

	if (id)
		return id;
	id = numbering_add(&writer->mappings, pair(file, build_id));

	size_t start = protobuf_begin(writer->out, MAPPING);

	protobuf_put_nonzero(writer->out, MAPPING_ID, id);
	protobuf_put_nonzero(writer->out, MAPPING_END, MAPPING_LIMIT);
	protobuf_put_nonzero(writer->out, MAPPING_FILE, file);
	protobuf_put_nonzero(writer->out, MAPPING_BUILD_ID, build_id);
	/* Without these flags, pprof would look for the file and symbolize its frames again. */
	for (enum field flag = HAS_FUNCTIONS; flag <= HAS_INLINE_FRAMES; flag++)
		protobuf_put_nonzero(writer->out, flag, true);
	protobuf_end(writer->out, start);
	return id;
}

static uint32_t function_id(struct writer *writer, const struct frame_line *line)
{
	uint32_t name = frame_string(writer, line->function),
		 file = frame_string(writer, line->file);
	uint32_t named = numbering_find(&writer->names, pair(name, file)) ?:
				 numbering_add(&writer->names, pair(name, file));
	/* Go's compiler finds a call by its distance from this line, which differs between builds.
	 */
	uint32_t start_line = writer->has_lines ? line->start_line : 0;
	uint32_t id = numbering_find(&writer->functions, pair(named, start_line));

	if (id)
		return id;
	id = numbering_add(&writer->functions, pair(named, start_line));

	size_t start = protobuf_begin(writer->out, FUNCTION);

	protobuf_put_nonzero(writer->out, FUNCTION_ID, id);
	protobuf_put_nonzero(writer->out, FUNCTION_NAME, name);
	protobuf_put_nonzero(writer->out, FUNCTION_FILE, file);
	protobuf_put_nonzero(writer->out, FUNCTION_START_LINE, start_line);
	protobuf_end(writer->out, start);
	return id;
}

static uint32_t write_location(struct writer *writer, const struct frame *frame, uint32_t mapping)
{
	GString *location = writer->location;

	protobuf_put_nonzero(location, LOCATION_ID, ++writer->n_locations);
	protobuf_put_nonzero(location, LOCATION_MAPPING, mapping);
	protobuf_put_nonzero(location, LOCATION_ADDRESS, writer->has_lines ? frame->offset : 0);
	for (uint32_t i = 0; i < frame->n_lines; i++) {
		size_t start = protobuf_begin(location, LOCATION_LINE);

		protobuf_put_nonzero(location, LINE_FUNCTION,
				     function_id(writer, &frame->lines[i]));
		protobuf_put_nonzero(location, LINE_NUMBER,
				     writer->has_lines ? frame->lines[i].line : 0);
		protobuf_end(location, start);
	}
	put_part(writer, LOCATION, location);
	return writer->n_locations;
}

/* Writes the frames that samples have, and returns their locations by their numbers. */
static uint32_t *write_locations(struct writer *writer, const struct profile *profile)
{
	g_autofree bool *used = g_new0(bool, profile->nodes.count + 1);
	uint32_t *locations = g_new0(uint32_t, profile->frames->len);
	const struct frame *last = NULL;
	uint32_t mapping = 0;

	for (uint32_t number = 1; number <= profile->samples.count; number++)
		used[pair_second(profile->samples.keys[number])] = true;
	for (uint32_t node = profile->nodes.count; node > 0; node--) {
		used[profile_caller(profile, node)] |= used[node];
		locations[profile_frame_number(profile, node)] |= used[node];
	}
	for (guint number = 1; number < profile->frames->len; number++) {
		const struct frame *frame = profile->frames->pdata[number];

		if (!locations[number])
			continue;
		if (!last || frame->mapping != last->mapping || frame->build_id != last->build_id)
			mapping = mapping_id(writer, frame);
		locations[number] = write_location(writer, frame, mapping);
		last = frame;
	}
	return locations;
}

/* What has been written of one profile. */
struct side {
	const struct profile *profile;
	const struct labels *holder; /* of the CPU for which a stall waited, or NULL */
	bool is_base;
	uint32_t *locations; /* by frame */
	GHashTable *group_locations;

	/* The label fields of a sample are the same for all that have its set. */
	GString *label_bytes;
	struct label_fields {
		uint32_t start, end;
	} * label_fields;
};

/* pprof cannot hold an empty text or a zero, so those are left out. */
static void put_label(struct writer *writer, GString *out, const char *key, const char *text,
		      uint32_t number)
{
	if (!text[0] && !number)
		return;

	size_t start = protobuf_begin(out, SAMPLE_LABEL);

	protobuf_put_nonzero(out, LABEL_KEY, label_string(writer, key));
	protobuf_put_nonzero(out, LABEL_TEXT, label_string(writer, text));
	protobuf_put_nonzero(out, LABEL_NUMBER, number);
	protobuf_end(out, start);
}

/* A program's key is spelled as in its own profiles, unless it could pass for one of ours. */
static const char *pprof_key(const char *key)
{
	const char *own = label_own_key(key);

	if (!own || label_key_find(own) || label_own_key(own) || g_str_has_prefix(own, "holder_") ||
	    g_str_has_prefix(own, "pprof::"))
		return key;
	return own;
}

static void put_labels(struct writer *writer, const struct side *side, const struct labels *labels)
{
	const struct labels *holder = side->holder;
	GString *out = side->label_bytes;

	for (uint32_t i = 0; i < labels->count; i++) {
		const struct label *label = &labels->items[i];
		const struct label_key *known = label_key_find(label->key);

		if (known && known->is_number)
			put_label(writer, out, label->key, "",
				  labels_get_number(labels, label->key));
		else
			put_label(writer, out, pprof_key(label->key), label->value, 0);
	}
	if (holder) {
		put_label(writer, out, "holder_cgroup", labels_get(holder, LABEL_CGROUP), 0);
		put_label(writer, out, "holder_comm", labels_get(holder, LABEL_COMM), 0);
		put_label(writer, out, "holder_pid", "", labels_get_number(holder, LABEL_PID));
	}
	put_label(writer, out, "pprof::base", side->is_base ? "true" : "", 0);
}

static void append_labels(struct writer *writer, const struct side *side, uint32_t number)
{
	struct label_fields *fields = &side->label_fields[number];

	if (!fields->end) {
		fields->start = side->label_bytes->len;
		put_labels(writer, side, side->profile->labels->pdata[number]);
		fields->end = side->label_bytes->len;
	}
	bytes_append(writer->sample, side->label_bytes->str + fields->start,
		     fields->end - fields->start);
}

static uint32_t group_location(struct writer *writer, const struct side *side, const char *group)
{
	uint32_t id = GPOINTER_TO_UINT(g_hash_table_lookup(side->group_locations, group));

	if (id)
		return id;

	/*
	 * The writer knows strings by their addresses, so this frame borrows one that outlives it.
	 */
	g_autofree struct frame *frame = g_malloc(frame_size(1));

	*frame = (struct frame){ .mapping = "", .build_id = "", .n_lines = 1 };
	frame->lines[0] = (struct frame_line){ .function = group, .file = "" };
	id = write_location(writer, frame, mapping_id(writer, frame));
	g_hash_table_insert(side->group_locations, (char *)group, GUINT_TO_POINTER(id));
	return id;
}

static void append_stack(struct writer *writer, const struct side *side,
			 const struct profile_sample *sample)
{
	const uint64_t *nodes = side->profile->nodes.keys;
	const uint32_t *locations = side->locations;
	size_t start = protobuf_begin(writer->sample, SAMPLE_LOCATIONS);
	char run[256];

	/* Location ids are most of a profile. A local buffer is faster, as nothing can alias it. */
	for (uint32_t node = sample->node; node;) {
		char *at = run;

		for (; node && at <= run + sizeof(run) - VARINT_MAX_BYTES;
		     node = pair_first(nodes[node]))
			at = varint_put(at, locations[pair_second(nodes[node])]);
		bytes_append(writer->sample, run, at - run);
	}
	for (unsigned int i = side->profile->n_groups; i > 0; i--) {
		const char *group = profile_group(side->profile, sample->labels_number, i - 1);

		varint_append(writer->sample, group_location(writer, side, group));
	}
	protobuf_end(writer->sample, start);
}

static void write_samples(struct writer *writer, const struct profile_answer *answer, bool is_base)
{
	const struct profile *profile = is_base ? answer->base : answer->profile;
	double scale = is_base ? -profile_answer_base_scale(answer) : 1, carry[3] = {};
	bool has_objects = profile->type.objects_name;
	g_autofree uint32_t *locations = write_locations(writer, profile);
	g_autoptr(GHashTable) groups = g_hash_table_new(hash_table_text, g_str_equal);
	g_autoptr(GString) label_bytes = g_string_new(NULL);
	g_autofree struct label_fields *fields = g_new0(struct label_fields, profile->labels->len);
	const struct labels *holder =
		answer->causes.are_shown ? NULL : event_holder(&answer->stall);
	struct side side = { profile, holder, is_base, locations, groups, label_bytes, fields };

	for (uint32_t number = 1;
	     number <= profile->samples.count && writer->out->len <= FORMAT_MAX_BYTES; number++) {
		struct profile_sample sample = profile_sample(profile, number);

		append_stack(writer, &side, &sample);

		size_t start = protobuf_begin(writer->sample, SAMPLE_VALUES);

		varint_append(writer->sample, round_carrying(scale * sample.count, &carry[0]));
		if (has_objects)
			varint_append(writer->sample,
				      round_carrying(scale * sample.objects, &carry[1]));
		varint_append(writer->sample, round_carrying(scale * sample.value, &carry[2]));
		protobuf_end(writer->sample, start);
		append_labels(writer, &side, sample.labels_number);
		put_part(writer, SAMPLE, writer->sample);
	}
}

/*
 * pprof takes the first mapping for the program, so that is the file of the heaviest stack's root.
 */
static void write_main_mapping(struct writer *writer, const struct profile *profile)
{
	const struct profile_amount *amounts = (void *)profile->amounts->data;
	uint32_t heaviest = 1;
	const struct frame *root = NULL;

	if (!profile->samples.count)
		return;
	for (uint32_t number = 2; number <= profile->samples.count; number++)
		if (amounts[number].value > amounts[heaviest].value)
			heaviest = number;
	for (uint32_t node = profile_sample(profile, heaviest).node; node;
	     node = profile_caller(profile, node))
		if (profile_frame(profile, node)->mapping[0])
			root = profile_frame(profile, node);
	if (root)
		mapping_id(writer, root);
}

static void write_value_type(struct writer *writer, enum field field, const char *type,
			     const char *unit)
{
	uint32_t type_index = string(writer, type), unit_index = string(writer, unit);
	size_t start = protobuf_begin(writer->out, field);

	protobuf_put_nonzero(writer->out, VALUE_TYPE, type_index);
	protobuf_put_nonzero(writer->out, VALUE_UNIT, unit_index);
	protobuf_end(writer->out, start);
}

static void write_header(struct writer *writer, const struct profile *profile, const char *type)
{
	const char *unit = profile_unit_name(profile->type.unit);
	/* Strings are shared by address, and not every linker merges equal literals. */
	const char *count = profile_unit_name(UNIT_COUNT);

	write_value_type(writer, SAMPLE_TYPE, "samples", count);
	if (profile->type.objects_name)
		write_value_type(writer, SAMPLE_TYPE, profile->type.objects_name, count);
	write_value_type(writer, SAMPLE_TYPE, type, unit);
	write_value_type(writer, PERIOD_TYPE, type, unit);
	protobuf_put_nonzero(writer->out, PERIOD, MAX(profile->period, 1));
	protobuf_put_nonzero(writer->out, TIME_NANOS, profile_span(profile).from_ns);
	protobuf_put_nonzero(writer->out, DURATION_NANOS, MAX(profile->covered_ns, 1));
}

GString *pprof_encode(const struct profile_answer *answer)
{
	GString *out = g_string_new(NULL);
	g_autoptr(GString) sample = g_string_new(NULL);
	g_autoptr(GString) location = g_string_new(NULL);
	g_autoptr(GHashTable) label_texts = g_hash_table_new(hash_table_text, g_str_equal);
	g_auto(GStrv) notes = profile_answer_notes(answer);
	/* Pyroscope refuses a sample type that is not a word. */
	g_autofree char *type =
		g_strcanon(g_strdup(answer->profile->type.value_name ?: answer->profile->type.name),
			   G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS, '_');
	struct writer writer = { out, sample, location, !answer->coarsened,
				 .label_texts = label_texts };

	protobuf_put_text(out, STRING, "");
	write_header(&writer, answer->profile, type);
	for (char **note = notes; *note; note++)
		protobuf_put_nonzero(out, COMMENT, string(&writer, *note));
	write_main_mapping(&writer, answer->profile);
	write_samples(&writer, answer, false);
	writer.frame_texts = answer->profile->texts;
	if (answer->base)
		write_samples(&writer, answer, true);

	numbering_clear(&writer.strings);
	numbering_clear(&writer.mappings);
	numbering_clear(&writer.names);
	numbering_clear(&writer.functions);
	return out;
}

static GBytes *pprof_write(const struct profile_answer *answer)
{
	g_autoptr(GString) plain = pprof_encode(answer);

	/* Readers of pprof expect gzip's framing, whether or not anything in it is compressed. */
	if (plain->len <= MAX_UNCOMPRESSED_BYTES)
		return gzip_store(plain->str, plain->len);
	return plain->len <= FORMAT_MAX_BYTES ? gzip_compress(plain->str, plain->len) : NULL;
}

const struct profile_format pprof_format = {
	.name = "pprof",
	.content_type = "application/octet-stream",
	.detail = DETAIL_FULL,
	.shows_self = true,
	.extension = "pb.gz",
	.write = pprof_write,
};
