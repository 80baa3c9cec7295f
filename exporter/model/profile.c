#include "exporter/model/profile.h"

#include "exporter/base/hash.h"
#include "exporter/model/trace_ids.h"
#include <math.h>

/* With `max_samples`, these bound a profile's memory, at about 40 MB. */
#define MAX_NODES 750000
#define MAX_FRAMES 75000
#define MAX_LABELS 100000
#define MAX_TEXT_BYTES (16 << 20)
#define MAX_LABEL_BYTES (16 << 20)

/*
 * Rough sizes, for the budget of memory: a hash table's slot, and a node and a sample with theirs.
 */
#define SLOT_BYTES 24
#define NODE_BYTES 20
#define SAMPLE_BYTES 44

#define SLAB_BYTES 16384
#define AMOUNTS_AT_ONCE 256

/* The first frame, label set and node stand in for all those beyond the limits. */
#define OMITTED 1

/* Copies something that is to last as long as the profile. */
static void *keep(struct profile *profile, const void *data, size_t size)
{
	size_t padded = (size + sizeof(void *) - 1) & -sizeof(void *);

	if (padded > profile->spare_bytes) {
		profile->spare_bytes = MAX(padded, SLAB_BYTES);
		profile->spare = g_malloc(profile->spare_bytes);
		g_ptr_array_add(profile->slabs, profile->spare);
	}
	profile->spare_bytes -= padded;
	profile->spare += padded;
	return memcpy(profile->spare - padded, data, size);
}

const char *profile_intern(struct profile *profile, const char *text)
{
	char *copy = g_hash_table_lookup(profile->texts, text);

	if (copy || profile->text_bytes >= MAX_TEXT_BYTES)
		return copy;
	copy = keep(profile, text, strlen(text) + 1);
	g_hash_table_add(profile->texts, copy);
	profile->text_bytes += strlen(text) + SLOT_BYTES;
	return copy;
}

static struct frame *interned_copy(struct profile *profile, const struct frame *frame)
{
	struct frame *copy = g_memdup2(frame, frame_size(frame->n_lines));

	copy->kind = profile_intern(profile, frame->kind);
	copy->mapping = profile_intern(profile, frame->mapping);
	copy->build_id = profile_intern(profile, frame->build_id);
	for (uint32_t i = 0; i < frame->n_lines; i++) {
		copy->lines[i].function = profile_intern(profile, frame->lines[i].function);
		copy->lines[i].file = profile_intern(profile, frame->lines[i].file);
	}
	return copy;
}

static uint32_t append_frame(struct profile *profile, const struct frame *model, uint64_t key)
{
	struct frame *frame = keep(profile, model, frame_size(model->n_lines));

	frame->hash = key;
	profile->frame_bytes += frame_size(model->n_lines) + SLOT_BYTES;
	g_ptr_array_add(profile->frames, frame);
	return numbering_add(&profile->frame_numbers, key);
}

struct profile *profile_new(const struct profile_options *options)
{
	struct profile *profile = g_new0(struct profile, 1);
	AUTO(frame_unref) struct frame *omitted = frame_new_marker(FRAME_OMITTED);

	profile->options = *options;
	profile->n_groups = options->group_by ? g_strv_length((char **)options->group_by) : 0;
	profile->spans = spans_new();
	profile->slabs = g_ptr_array_new_with_free_func(g_free);
	profile->texts = g_hash_table_new(hash_table_text, g_str_equal);
	profile->frames = g_ptr_array_new();
	profile->labels = g_ptr_array_new_with_free_func((GDestroyNotify)labels_unref);
	profile->label_numbers = g_hash_table_new(labels_hash, labels_equal);
	profile->node_tests = g_byte_array_new();
	profile->amounts = g_array_new(false, true, sizeof(struct profile_amount));

	g_ptr_array_set_size(profile->frames, OMITTED);

	g_autofree struct frame *model = interned_copy(profile, omitted);

	append_frame(profile, model, 0);
	g_ptr_array_set_size(profile->labels, OMITTED);
	g_ptr_array_add(profile->labels, labels_new(NULL, 0));
	numbering_add(&profile->nodes, pair(0, OMITTED));
	g_byte_array_append(profile->node_tests,
			    (uint8_t[]){ 0, selection_frame_tests(options->selection) }, 2);
	return profile;
}

void profile_free(struct profile *profile)
{
	if (!profile)
		return;
	g_array_unref(profile->spans);
	g_ptr_array_unref(profile->slabs);
	g_hash_table_unref(profile->texts);
	numbering_clear(&profile->frame_numbers);
	g_hash_table_unref(profile->label_numbers);
	g_ptr_array_unref(profile->frames);
	g_ptr_array_unref(profile->labels);
	numbering_clear(&profile->nodes);
	g_byte_array_unref(profile->node_tests);
	numbering_clear(&profile->samples);
	g_array_unref(profile->amounts);
	id_matches_clear(&profile->id_matches);
	g_free(profile);
}

/* Sums up the window's types that are selected. The result has no name if one is missing. */
static struct window_type selected_type(const struct profile *profile, const GArray *types)
{
	const struct selection *selection = profile->options.selection;
	size_t needed = profile->watcher.on_window ? 1 : profile_type_n_parts(&selection->type);
	struct window_type found = {};

	for (guint i = 0; i < types->len && needed; i++) {
		const struct window_type *type = &g_array_index(types, struct window_type, i);

		if (!selection_has_type(selection, type->name))
			continue;
		found.name = type->name;
		found.period = MAX(found.period, type->period);
		found.lost += type->lost;
		needed--;
	}
	return needed ? (struct window_type){} : found;
}

bool profile_wants_window(const struct profile *profile, const GArray *types)
{
	return selected_type(profile, types).name;
}

bool profile_cover(struct profile *profile, struct span span, const GArray *types)
{
	struct window_type found = selected_type(profile, types);

	if (!found.name) {
		profile->saw_other_types = true;
		return false;
	}
	profile->type = profile->options.selection->type;
	profile->type.name = profile->type.name ?: found.name;
	profile->period = MAX(profile->period, found.period);
	profile->lost += found.lost;
	profile->covered_ns += span.to_ns - span.from_ns;
	spans_add(profile->spans, span);
	return true;
}

void profile_end_window(struct profile *profile, struct span span)
{
	if (profile->watcher.on_window)
		profile->watcher.on_window(profile->watcher.context, profile, span);
}

static size_t held_bytes(const struct profile *profile)
{
	return profile->text_bytes + profile->label_bytes + profile->frame_bytes +
	       (size_t)profile->nodes.count * NODE_BYTES +
	       (size_t)profile->samples.count * SAMPLE_BYTES;
}

static bool may_grow(const struct profile *profile, size_t more_bytes)
{
	const struct profile_options *options = &profile->options;

	if (options->stops_when_full && profile->omitted_sample)
		return false;
	return !options->may_hold ||
	       options->may_hold(options->context, held_bytes(profile) + more_bytes);
}

bool profile_fits(const struct profile *profile)
{
	return may_grow(profile, 0);
}

bool profile_expect(struct profile *profile, uint32_t n_frames, uint32_t n_nodes,
		    uint32_t n_samples)
{
	size_t more_bytes = n_frames * (frame_size(1) + SLOT_BYTES) + (size_t)n_nodes * NODE_BYTES +
			    (size_t)n_samples * SAMPLE_BYTES;

	if (!may_grow(profile, more_bytes))
		return false;
	/* With less detail most of them merge, so reserving room would waste memory. */
	if (profile->options.detail != DETAIL_FULL)
		return true;
	numbering_reserve(&profile->frame_numbers, MIN(n_frames + 1, MAX_FRAMES));
	numbering_reserve(&profile->nodes, MIN(n_nodes + 1, MAX_NODES));
	numbering_reserve(&profile->samples, MIN(n_samples, profile->options.max_samples));
	return true;
}

static bool keeps_stacks(const struct profile *profile)
{
	return profile->options.detail != DETAIL_NONE;
}

bool profile_wants_stacks(const struct profile *profile)
{
	return keeps_stacks(profile) || selection_frame_tests(profile->options.selection);
}

bool profile_wants_type(struct profile *profile, const char *type)
{
	if (!selection_has_type(profile->options.selection, type))
		return false;
	id_matches_add_type(&profile->id_matches, profile->options.selection, type);
	return true;
}

bool profile_is_grouped_by(const struct profile *profile, const char *key)
{
	return profile->n_groups && g_strv_contains(profile->options.group_by, key);
}

bool profile_wants_ids(const struct profile *profile)
{
	return selection_needs_ids(profile->options.selection) ||
	       profile_is_grouped_by(profile, LABEL_TRACE_ID) ||
	       profile_is_grouped_by(profile, LABEL_SPAN_ID);
}

bool profile_may_drop_tids(const struct profile *profile)
{
	return profile->has_tids && !profile_is_grouped_by(profile, LABEL_TID) &&
	       !selection_wanted(profile->options.selection, LABEL_TID);
}

static bool keeps_label(const struct profile *profile, const char *key)
{
	const struct profile_options *options = &profile->options;

	if (profile_is_grouped_by(profile, key))
		return true;
	if (options->detail == DETAIL_LINES)
		return !g_str_equal(key, LABEL_TID);
	if (options->detail != DETAIL_FUNCTIONS)
		return false;

	const struct label_key *known = label_key_find(key);

	return known && known->is_coarse;
}

static struct labels *reduce_labels(const struct profile *profile, struct labels *labels)
{
	struct label kept[LABELS_MAX];
	size_t n_kept = 0;

	if (profile->options.detail == DETAIL_FULL)
		return labels_ref(labels);
	for (uint32_t i = 0; i < labels->count; i++)
		if (keeps_label(profile, labels->items[i].key))
			kept[n_kept++] = labels->items[i];
	return labels_new(kept, n_kept);
}

uint32_t profile_number_labels(struct profile *profile, struct labels *labels)
{
	if (!selection_has_labels(profile->options.selection, labels))
		return 0;
	id_matches_add_labels(&profile->id_matches, profile->options.selection, labels);

	AUTO(labels_unref) struct labels *reduced = reduce_labels(profile, labels);
	uint32_t number = GPOINTER_TO_UINT(g_hash_table_lookup(profile->label_numbers, reduced));

	if (number || profile->labels->len > MAX_LABELS ||
	    profile->label_bytes >= MAX_LABEL_BYTES || !profile_fits(profile))
		return number ?: OMITTED;
	profile->label_bytes += g_atomic_rc_box_get_size(reduced) + SLOT_BYTES;
	profile->has_tids |= labels_get(reduced, LABEL_TID)[0] != '\0';
	number = profile->labels->len;
	g_hash_table_insert(profile->label_numbers, reduced, GUINT_TO_POINTER(number));
	g_ptr_array_add(profile->labels, labels_ref(reduced));
	return number;
}

/* Whether profile_intern() had room for all the frame's strings. */
static bool is_interned(const struct frame *model)
{
	for (uint32_t i = 0; i < model->n_lines; i++)
		if (!model->lines[i].function || !model->lines[i].file)
			return false;
	return model->kind && model->mapping && model->build_id;
}

static uint64_t frame_key(const struct frame *model, bool with_lines)
{
	uint64_t key = hash_mix(hash_mix(0, (uintptr_t)model->mapping), (uintptr_t)model->build_id);

	for (uint32_t i = 0; i < model->n_lines; i++) {
		const struct frame_line *line = &model->lines[i];

		key = hash_mix(key, (uintptr_t)line->function);
		if (with_lines)
			key = hash_mix(hash_mix(key, (uintptr_t)line->file),
				       pair(line->line, line->start_line));
	}
	return with_lines ? hash_mix(key, model->offset) : key;
}

static bool is_same_frame(const struct frame *a, const struct frame *b, bool with_lines)
{
	if (a->kind != b->kind || a->mapping != b->mapping || a->build_id != b->build_id ||
	    a->n_lines != b->n_lines)
		return false;
	for (uint32_t i = 0; i < a->n_lines; i++) {
		const struct frame_line *x = &a->lines[i], *y = &b->lines[i];

		if (x->function != y->function ||
		    (with_lines &&
		     (x->file != y->file || x->line != y->line || x->start_line != y->start_line)))
			return false;
	}
	return !with_lines || a->offset == b->offset;
}

uint32_t profile_number_interned(struct profile *profile, const struct frame *model)
{
	bool with_lines = detail_has_lines(profile->options.detail);
	uint64_t key = frame_key(model, with_lines);

	if (!is_interned(model))
		return OMITTED;
	/* If another frame has this key already, the new one takes the next free key. */
	for (uint32_t number; (number = numbering_find(&profile->frame_numbers, key)); key++)
		if (number != OMITTED &&
		    is_same_frame(profile->frames->pdata[number], model, with_lines))
			return number;
	return profile->frames->len > MAX_FRAMES ? OMITTED : append_frame(profile, model, key);
}

uint32_t profile_number_frame(struct profile *profile, const struct frame *frame)
{
	g_autofree struct frame *model = interned_copy(profile, frame);

	return profile_number_interned(profile, model);
}

uint32_t profile_number_node(struct profile *profile, uint32_t caller, uint32_t frame)
{
	uint32_t node = numbering_find(&profile->nodes, pair(caller, frame));

	if (node)
		return node;
	if (caller == OMITTED || frame == OMITTED || profile->nodes.count >= MAX_NODES)
		return OMITTED;

	const struct selection *selection = profile->options.selection;

	if (selection_frame_tests(selection)) {
		uint8_t passed = profile->node_tests->data[caller];

		if (passed != selection_frame_tests(selection))
			passed |= selection_test_frame(selection, profile->frames->pdata[frame]);
		g_byte_array_append(profile->node_tests, &passed, 1);
	}
	return numbering_add(&profile->nodes, pair(caller, frame));
}

uint32_t profile_number_sample(struct profile *profile, uint32_t labels, uint32_t node)
{
	unsigned int tests = selection_frame_tests(profile->options.selection);

	if (tests && profile->node_tests->data[node] != tests)
		return 0;
	/* The stack was needed only for the filters. */
	if (tests && node != OMITTED && !keeps_stacks(profile))
		node = 0;

	uint32_t number = numbering_find(&profile->samples, pair(labels, node));
	bool omitted = labels == OMITTED || node == OMITTED ||
		       profile->samples.count + 1 >= profile->options.max_samples;

	if (number || (omitted && profile->omitted_sample))
		return number ?: profile->omitted_sample;
	number = numbering_add(&profile->samples,
			       omitted ? pair(OMITTED, OMITTED) : pair(labels, node));
	if (omitted)
		profile->omitted_sample = number;
	if (number >= profile->amounts->len)
		g_array_set_size(profile->amounts, number + AMOUNTS_AT_ONCE);
	return number;
}

void profile_add(struct profile *profile, uint32_t labels, uint32_t node, uint64_t count,
		 uint64_t value, uint64_t objects)
{
	uint32_t sample = profile_number_sample(profile, labels, node);

	if (!sample)
		return;
	profile_add_amount(profile, sample, count, value);
	g_array_index(profile->amounts, struct profile_amount, sample).objects += objects;
}

/* `seen` caches the numbers of a window's frames, by their addresses. */
static uint32_t number_stack(struct profile *profile, const struct stack *stack, GHashTable *seen)
{
	uint32_t node = 0;

	for (uint32_t i = stack->n_frames; i > 0; i--) {
		struct frame *frame = stack->frames[i - 1];
		uint32_t number = GPOINTER_TO_UINT(g_hash_table_lookup(seen, frame));

		if (!number) {
			number = profile_number_frame(profile, frame);
			g_hash_table_insert(seen, frame, GUINT_TO_POINTER(number));
		}
		node = profile_number_node(profile, node, number);
	}
	return node;
}

static GArray *wanted_samples(const struct profile *profile, const struct window *window)
{
	if (selection_needs_ids(profile->options.selection))
		return g_array_ref(window->traced);
	return profile_wants_ids(profile) ? window_samples_with_ids(window) :
					    g_array_ref(window->samples);
}

void profile_add_window(struct profile *profile, const struct window *window)
{
	if (!profile_cover(profile, window_span(window), window->types))
		return;

	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
	g_autoptr(GArray) samples = wanted_samples(profile, window);
	bool stacks = profile_wants_stacks(profile);

	for (guint i = 0; i < samples->len && profile_fits(profile); i++) {
		const struct sample *sample = &g_array_index(samples, struct sample, i);
		gpointer labels;

		if (!profile_wants_type(profile, sample->type) ||
		    !selection_has_cpu(profile->options.selection, sample->cpu))
			continue;
		if (!g_hash_table_lookup_extended(seen, sample->labels, NULL, &labels)) {
			labels = GUINT_TO_POINTER(profile_number_labels(profile, sample->labels));
			g_hash_table_insert(seen, sample->labels, labels);
		}
		if (labels)
			profile_add(profile, GPOINTER_TO_UINT(labels),
				    stacks ? number_stack(profile, sample->stack, seen) : 0,
				    sample->count, sample->value, sample->objects);
	}
	profile_end_window(profile, window_span(window));
}

const char *profile_group(const struct profile *profile, uint32_t number, unsigned int index)
{
	const char *key = profile->options.group_by[index];
	const char *value = labels_get(profile->labels->pdata[number], key);

	if (value[0])
		return value;

	const struct label_key *known = label_key_find(key);

	if (label_own_key(key) && number != OMITTED)
		return "[none]";
	return known && known->when_absent && number != OMITTED ? known->when_absent : "[unknown]";
}

struct profile_sample profile_sample(const struct profile *profile, uint32_t number)
{
	uint64_t key = profile->samples.keys[number];
	struct labels *labels = profile->labels->pdata[pair_first(key)];
	struct profile_amount amount =
		g_array_index(profile->amounts, struct profile_amount, number);

	return (struct profile_sample){ labels,	      pair_first(key), pair_second(key),
					amount.count, amount.value,    amount.objects };
}

size_t profile_spelled_bytes(const struct profile *profile)
{
	g_autofree size_t *frames = g_new0(size_t, profile->frames->len);
	g_autofree size_t *paths = g_new0(size_t, profile->nodes.count + 1);
	size_t bytes = 0;

	for (guint number = 1; number < profile->frames->len; number++) {
		const struct frame *frame = profile->frames->pdata[number];

		for (uint32_t i = 0; i < frame->n_lines; i++)
			frames[number] += strlen(frame->lines[i].function) + NODE_BYTES;
	}
	for (uint32_t node = 1; node <= profile->nodes.count; node++)
		paths[node] = paths[profile_caller(profile, node)] +
			      frames[profile_frame_number(profile, node)];
	for (uint32_t number = 1; number <= profile->samples.count; number++) {
		struct profile_sample sample = profile_sample(profile, number);

		bytes += paths[sample.node];
		for (unsigned int i = 0; i < profile->n_groups; i++)
			bytes += strlen(profile_group(profile, sample.labels_number, i));
	}
	return bytes;
}

struct span profile_span(const struct profile *profile)
{
	return spans_extent(profile->spans);
}

void profile_average(struct profile *profile)
{
	profile->value = 0;
	for (uint32_t number = 1; profile->covered_ns && number <= profile->samples.count;
	     number++) {
		uint64_t *value =
			&g_array_index(profile->amounts, struct profile_amount, number).value;

		*value = llround(*value * 1e9 / profile->covered_ns);
		profile->value += *value;
	}
}
