#include "exporter/query/shape.h"

#include <string.h>

#include "exporter/base/hash.h"
#include "exporter/sources/offcpu/verdicts/rules.h"

/* The most functions in a cycle of calls that recursion=collapse finds. */
#define MAX_CYCLE 8

/* One function of one of the source's frames, or a group. An inlined function is a call too. */
struct call {
	const struct frame *frame;
	const struct frame_line *line;
	uint32_t number; /* of its frame in the copy, or 0 until that is needed */
	uint32_t keys[2];
	bool has_keys;

	/* Whether it is the runtime's depends on the language of the stack that it is in. */
	const char *judged_for;
	bool is_runtime;
};

struct shaper {
	const struct shape *shape;
	const struct profile *source;
	struct profile *copy;
	struct rules *rules;
	struct call **calls; /* by the number of a frame, one for each of its lines */
	GHashTable *markers; /* struct call, by name */
	GPtrArray *path;     /* struct call: one stack, from its root */
};

bool function_name_is(struct function_name function, const struct frame *frame,
		      const struct frame_line *line)
{
	return g_str_equal(line->function, function.name) &&
	       (!function.file || g_str_equal(frame->mapping, function.file));
}

static void marker_free(gpointer call)
{
	frame_unref((struct frame *)((struct call *)call)->frame);
	g_free(call);
}

static struct call *marker_call(struct shaper *shaper, const char *name)
{
	struct call *call = g_hash_table_lookup(shaper->markers, name);

	if (call)
		return call;
	call = g_new0(struct call, 1);
	call->frame = frame_new_marker(name);
	call->line = call->frame->lines;
	g_hash_table_insert(shaper->markers, (char *)name, call);
	return call;
}

static struct call *calls_at(struct shaper *shaper, uint32_t node)
{
	const struct frame *frame = profile_frame(shaper->source, node);
	struct call **calls = &shaper->calls[profile_frame_number(shaper->source, node)];

	if (*calls)
		return *calls;
	*calls = g_new0(struct call, frame->n_lines);
	for (uint32_t i = 0; i < frame->n_lines; i++)
		(*calls)[i] = (struct call){ .frame = frame, .line = &frame->lines[i] };
	return *calls;
}

/* The innermost interpreted frame of a stack, or else its leaf. */
static const struct frame *language_of(const struct profile *profile, uint32_t leaf)
{
	for (uint32_t node = leaf; node; node = profile_caller(profile, node))
		if (code_kind_of(profile_frame(profile, node)) == CODE_INTERPRETED)
			return profile_frame(profile, node);
	return profile_frame(profile, leaf);
}

static bool is_hidden(const struct shaper *shaper, struct call *call, const struct frame *language)
{
	enum code_kind kind = code_kind_of(call->frame);

	if (kind == CODE_KERNEL)
		return shaper->shape->hides_kernel;
	if (kind == CODE_OTHER || !shaper->shape->hides_runtime)
		return false;
	if (call->judged_for != language->kind)
		call->is_runtime =
			rules_is_runtime(shaper->rules, call->frame, call->line, language);
	call->judged_for = language->kind;
	return call->is_runtime;
}

static void reverse(GPtrArray *path)
{
	for (guint i = 0; i < path->len / 2; i++) {
		gpointer outer = path->pdata[i];

		path->pdata[i] = path->pdata[path->len - 1 - i];
		path->pdata[path->len - 1 - i] = outer;
	}
}

/* A hidden function's time goes to its nearest caller that is shown. No sample is dropped. */
static void read_stack(struct shaper *shaper, uint32_t leaf)
{
	const struct frame *language = language_of(shaper->source, leaf), *frame = NULL;

	g_ptr_array_set_size(shaper->path, 0);
	for (uint32_t node = leaf; node; node = profile_caller(shaper->source, node)) {
		struct call *calls = calls_at(shaper, node);

		frame = calls->frame;
		for (uint32_t i = 0; i < frame->n_lines; i++)
			if (!is_hidden(shaper, &calls[i], language))
				g_ptr_array_add(shaper->path, &calls[i]);
	}
	if (frame && !shaper->path->len)
		g_ptr_array_add(shaper->path,
				marker_call(shaper, code_kind_of(frame) == CODE_KERNEL ?
							    "[kernel]" :
							    "[runtime]"));
	reverse(shaper->path);
}

/* Whether the `length` calls at `calls` are of the same functions as the next so many. */
static bool repeats(struct call *const *calls, guint length)
{
	for (guint i = 0; i < length; i++)
		if (calls[i]->line->function != calls[length + i]->line->function ||
		    calls[i]->frame->mapping != calls[length + i]->frame->mapping)
			return false;
	return true;
}

/* Keeps the innermost round of each cycle, so every function keeps its self and its total. */
static void collapse_recursion(GPtrArray *path)
{
	struct call **calls = (struct call **)path->pdata;
	guint kept = 0;

	for (guint i = 0; i < path->len; i++) {
		calls[kept++] = calls[i];
		for (guint length = 1; length <= MIN(MAX_CYCLE, kept / 2); length++) {
			if (!repeats(&calls[kept - 2 * length], length))
				continue;
			kept -= length;
			memcpy(&calls[kept - length], &calls[kept], length * sizeof(gpointer));
			break;
		}
	}
	g_ptr_array_set_size(path, (gint)kept);
}

/* Drops the callers of the function's outermost call. Returns false if the stack lacks it. */
static bool focus(GPtrArray *path, struct function_name function)
{
	for (guint i = 0; i < path->len; i++) {
		const struct call *call = path->pdata[i];

		if (function_name_is(function, call->frame, call->line)) {
			g_ptr_array_remove_range(path, 0, i);
			return true;
		}
	}
	return false;
}

/* As `key` in the page's tree.js: 32-bit FNV-1a of the text in UTF-16, cut to a key's digits. */
static uint32_t zoom_key(const struct call *call, const char *file)
{
	g_autofree char *text = g_strconcat(code_kind_name(code_kind_of(call->frame)),
					    call->line->function, file, NULL);
	g_autofree gunichar2 *units = g_utf8_to_utf16(text, -1, NULL, NULL, NULL);
	uint32_t hash = 0x811c9dc5;

	for (const gunichar2 *unit = units; unit && *unit; unit++)
		hash = (hash ^ *unit) * 0x01000193;
	return hash % (36 * 36 * 36 * 36);
}

/* A key stands for a function in one file, or in any. */
static bool has_key(struct call *call, const char *digits)
{
	char text[SHAPE_KEY_LENGTH + 1] = {};
	uint64_t key = g_ascii_strtoull(memcpy(text, digits, SHAPE_KEY_LENGTH), NULL, 36);

	if (!call->has_keys) {
		call->keys[0] = zoom_key(call, call->frame->mapping);
		call->keys[1] = zoom_key(call, "");
		call->has_keys = true;
	}
	return key == call->keys[0] || key == call->keys[1];
}

static bool is_in_zoom(const GPtrArray *path, const char *zoom)
{
	for (guint i = 0; *zoom; i++, zoom += SHAPE_KEY_LENGTH)
		if (i == path->len || !has_key(path->pdata[i], zoom))
			return false;
	return true;
}

static uint32_t number_call(struct shaper *shaper, struct call *call)
{
	const struct frame *frame = call->frame;

	if (call->number)
		return call->number;

	AUTO(frame_unref)
	struct frame *alone = frame_new(frame->kind, frame->mapping, frame->build_id, frame->offset,
					call->line, 1);

	return call->number = profile_number_frame(shaper->copy, alone);
}

static bool turns_stacks(const struct shape *shape)
{
	return shape->is_inverted && !shape->keeps_callers_first;
}

/* Leaves the sample's new stack in `path`. Returns false if the shape leaves the sample out. */
static bool shape_stack(struct shaper *shaper, const struct profile_sample *sample)
{
	const struct shape *shape = shaper->shape;
	unsigned int n_groups = shaper->source->n_groups;
	GPtrArray *path = shaper->path;

	read_stack(shaper, sample->node);
	if (shape->collapses_recursion)
		collapse_recursion(path);
	if (shape->focus.name && !focus(path, shape->focus))
		return false;
	for (unsigned int i = 0; i < n_groups; i++)
		g_ptr_array_insert(path, (gint)i,
				   marker_call(shaper, profile_group(shaper->source,
								     sample->labels_number, i)));
	if (shape->is_inverted)
		reverse(path);
	if (shape->zoom && !is_in_zoom(path, shape->zoom))
		return false;
	/* The groups of a turned stack are its leaves. Any other gets them from its labels. */
	if (turns_stacks(shape))
		return true;
	if (shape->is_inverted)
		reverse(path);
	g_ptr_array_remove_range(path, 0, n_groups);
	return true;
}

static void copy_samples(struct shaper *shaper)
{
	const struct profile *source = shaper->source;
	struct profile *copy = shaper->copy;

	for (uint32_t number = 1; number <= source->samples.count && profile_fits(copy); number++) {
		struct profile_sample sample = profile_sample(source, number);
		uint32_t node = 0;

		if (!sample.node || !shape_stack(shaper, &sample))
			continue;
		for (guint i = 0; i < shaper->path->len; i++)
			node = profile_number_node(copy, node,
						   number_call(shaper, shaper->path->pdata[i]));
		profile_add(copy, profile_number_labels(copy, sample.labels), node, sample.count,
			    sample.value, sample.objects);
		if (number == source->omitted_sample)
			copy->omitted += sample.count;
	}
}

/* Gives the copy all that describes the source's windows and its request. */
static void take_description(struct profile *copy, struct profile *source)
{
	copy->options.selection = source->options.selection;
	copy->type = source->type;
	copy->covered_ns = source->covered_ns;
	copy->period = source->period;
	copy->lost = source->lost;
	g_array_append_vals(copy->spans, source->spans->data, source->spans->len);
	copy->id_matches = source->id_matches;
	source->id_matches = (struct id_matches){};
}

static bool changes_stacks(const struct shape *shape)
{
	return shape->hides_kernel || shape->hides_runtime || shape->collapses_recursion ||
	       shape->focus.name || shape->zoom || turns_stacks(shape);
}

int shape_apply(const struct shape *shape, struct profile **profile, struct error *err)
{
	/* The source's samples have passed its filters, perhaps by frames that are now hidden. */
	static const struct selection everything = {};
	static const char *const none[] = { NULL };
	struct profile *source = *profile;
	AUTO(rules_free) struct rules *rules = NULL;

	if (!source || !changes_stacks(shape))
		return 0;

	int r = shape->hides_runtime ?
			rules_new(&(struct user_frames){ none, none, none }, &rules, err) :
			0;

	if (r < 0)
		return r;

	struct profile_options options = source->options;
	g_autoptr(GHashTable) markers =
		g_hash_table_new_full(hash_table_text, g_str_equal, NULL, marker_free);
	g_autoptr(GPtrArray) path = g_ptr_array_new();
	g_autofree struct call **calls = g_new0(struct call *, source->frames->len);

	options.selection = &everything;
	options.stops_when_full = false;
	options.group_by = turns_stacks(shape) ? NULL : options.group_by;
	*profile = profile_new(&options);
	copy_samples(&(struct shaper){ shape, source, *profile, rules, calls, markers, path });
	take_description(*profile, source);
	for (guint i = 0; i < source->frames->len; i++)
		g_free(calls[i]);
	profile_free(source);
	return 0;
}

uint64_t shape_marked_value(const struct shape *shape, const struct profile *profile)
{
	g_autofree bool *is_marked = g_new0(bool, profile->nodes.count + 1);
	uint64_t value = 0;

	for (uint32_t node = 1; node <= profile->nodes.count; node++)
		is_marked[node] =
			is_marked[profile_caller(profile, node)] ||
			function_filter_matches(shape->mark_filter, profile_frame(profile, node));
	for (uint32_t number = 1; number <= profile->samples.count; number++) {
		struct profile_sample sample = profile_sample(profile, number);
		bool matches = is_marked[sample.node];

		for (unsigned int i = 0; i < profile->n_groups && !matches; i++)
			matches = function_filter_matches_name(
				shape->mark_filter,
				profile_group(profile, sample.labels_number, i));
		value += matches ? sample.value : 0;
	}
	return value;
}
