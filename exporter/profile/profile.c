#include "exporter/profile/profile.h"

/* With `max_samples`, these bound a profile's memory, at about 30 MB. */
#define MAX_NODES 750000
#define MAX_FRAMES 75000
#define MAX_LABELS 25000

/* The first frame, label set and node stand in for all that are past those limits. */
#define OMITTED 1

struct amount {
	uint64_t count, value, objects;
};

static guint functions_hash(gconstpointer data)
{
	const struct frame *frame = data;

	return g_str_hash(frame->lines[0].function) + frame->n_lines;
}

static gboolean functions_equal(gconstpointer a, gconstpointer b)
{
	const struct frame *x = a, *y = b;

	if (x->n_lines != y->n_lines)
		return false;
	for (uint32_t i = 0; i < x->n_lines; i++)
		if (!g_str_equal(x->lines[i].function, y->lines[i].function))
			return false;
	return g_str_equal(x->build_id, y->build_id) && g_str_equal(x->mapping, y->mapping);
}

struct profile *profile_new(const struct profile_options *options)
{
	struct profile *profile = g_new0(struct profile, 1);

	profile->options = *options;
	profile->spans = spans_new();
	profile->frames = g_ptr_array_new_with_free_func((GDestroyNotify)frame_unref);
	profile->labels = g_ptr_array_new_with_free_func((GDestroyNotify)labels_unref);
	profile->frame_numbers = options->detail == DETAIL_FULL ?
					 g_hash_table_new(frame_hash, frame_equal) :
					 g_hash_table_new(functions_hash, functions_equal);
	profile->label_numbers = g_hash_table_new(labels_hash, labels_equal);
	profile->node_wanted = g_byte_array_new();
	profile->amounts = g_array_new(false, true, sizeof(struct amount));

	g_ptr_array_set_size(profile->frames, OMITTED);
	g_ptr_array_add(profile->frames, frame_new_named("", FRAME_OMITTED));
	g_ptr_array_set_size(profile->labels, OMITTED);
	g_ptr_array_add(profile->labels, labels_new(&(struct labels){ .type = FRAME_OMITTED }));
	numbering_add(&profile->nodes, pair(0, OMITTED));
	g_byte_array_append(profile->node_wanted,
			    (uint8_t[]){ !options->selection->build_id, true }, 2);
	return profile;
}

void profile_free(struct profile *profile)
{
	if (!profile)
		return;
	g_array_unref(profile->spans);
	g_hash_table_unref(profile->frame_numbers);
	g_hash_table_unref(profile->label_numbers);
	g_ptr_array_unref(profile->frames);
	g_ptr_array_unref(profile->labels);
	numbering_clear(&profile->nodes);
	g_byte_array_unref(profile->node_wanted);
	numbering_clear(&profile->samples);
	g_array_unref(profile->amounts);
	g_free(profile);
}

bool profile_cover(struct profile *profile, struct span span, const GArray *types)
{
	const struct selection *selection = profile->options.selection;
	unsigned int needed = g_strcmp0(selection->type, TYPE_WALL) == 0 ? 2 : 1;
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
	if (needed) {
		profile->saw_other_types = true;
		return false;
	}
	profile->type = selection->type ?: found.name;
	profile->period = MAX(profile->period, found.period);
	profile->lost += found.lost;
	profile->covered_ns += span.to_ns - span.from_ns;
	spans_add(profile->spans, span);
	return true;
}

static struct labels *reduce_labels(const struct profile_options *options,
				    const struct labels *labels)
{
	bool all = options->detail == DETAIL_FULL, most = options->detail != DETAIL_STACKS;

	return labels_new(&(struct labels){
		.cgroup = most || options->group_by == GROUP_CGROUP ? labels->cgroup : NULL,
		.comm = most || options->group_by == GROUP_COMM ? labels->comm : NULL,
		.reason = most || options->group_by == GROUP_REASON ? labels->reason : NULL,
		.thread = all || options->group_by == GROUP_THREAD ? labels->thread : NULL,
		.pid = all ? labels->pid : 0,
	});
}

static uint32_t append_numbered(GPtrArray *objects, GHashTable *numbers, void *object)
{
	g_hash_table_insert(numbers, object, GUINT_TO_POINTER(objects->len));
	g_ptr_array_add(objects, object);
	return objects->len - 1;
}

uint32_t profile_number_labels(struct profile *profile, const struct labels *labels)
{
	if (!selection_has_labels(profile->options.selection, labels))
		return 0;

	AUTO(labels_unref) struct labels *reduced = reduce_labels(&profile->options, labels);
	uint32_t number = GPOINTER_TO_UINT(g_hash_table_lookup(profile->label_numbers, reduced));

	if (number || profile->labels->len > MAX_LABELS)
		return number ?: OMITTED;
	return append_numbered(profile->labels, profile->label_numbers, labels_ref(reduced));
}

uint32_t profile_number_frame(struct profile *profile, struct frame *frame)
{
	uint32_t number = GPOINTER_TO_UINT(g_hash_table_lookup(profile->frame_numbers, frame));

	if (number || profile->frames->len > MAX_FRAMES)
		return number ?: OMITTED;
	return append_numbered(profile->frames, profile->frame_numbers, frame_ref(frame));
}

uint32_t profile_number_node(struct profile *profile, uint32_t caller, uint32_t frame)
{
	uint32_t node = numbering_find(&profile->nodes, pair(caller, frame));

	if (node)
		return node;
	if (caller == OMITTED || frame == OMITTED || profile->nodes.count >= MAX_NODES)
		return OMITTED;

	const struct frame *callee = profile->frames->pdata[frame];
	uint8_t wanted =
		profile->node_wanted->data[caller] ||
		!g_ascii_strcasecmp(callee->build_id, profile->options.selection->build_id);

	g_byte_array_append(profile->node_wanted, &wanted, 1);
	return numbering_add(&profile->nodes, pair(caller, frame));
}

void profile_add(struct profile *profile, uint32_t labels, uint32_t node, uint64_t count,
		 uint64_t value, uint64_t objects)
{
	if (!profile->node_wanted->data[node])
		return;

	uint32_t number = numbering_find(&profile->samples, pair(labels, node));

	if (labels == OMITTED || node == OMITTED ||
	    (!number && profile->samples.count + 1 >= profile->options.max_samples)) {
		labels = node = OMITTED;
		number = numbering_find(&profile->samples, pair(labels, node));
		profile->omitted += count;
	}
	if (!number) {
		number = numbering_add(&profile->samples, pair(labels, node));
		g_array_set_size(profile->amounts, number + 1);
	}
	g_array_index(profile->amounts, struct amount, number).count += count;
	g_array_index(profile->amounts, struct amount, number).value += value;
	g_array_index(profile->amounts, struct amount, number).objects += objects;
	profile->count += count;
	profile->value += value;
}

static uint32_t number_stack(struct profile *profile, const struct stack *stack)
{
	uint32_t node = 0;

	for (uint32_t i = stack->n_frames; i > 0; i--)
		node = profile_number_node(profile, node,
					   profile_number_frame(profile, stack->frames[i - 1]));
	return node;
}

void profile_add_window(struct profile *profile, const struct window *window)
{
	if (!profile_cover(profile, window_span(window), window->types))
		return;

	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);

	for (guint i = 0; i < window->samples->len; i++) {
		const struct sample *sample = &g_array_index(window->samples, struct sample, i);
		gpointer labels;

		if (!g_hash_table_lookup_extended(seen, sample->labels, NULL, &labels)) {
			labels = GUINT_TO_POINTER(profile_number_labels(profile, sample->labels));
			g_hash_table_insert(seen, sample->labels, labels);
		}
		if (labels)
			profile_add(profile, GPOINTER_TO_UINT(labels),
				    number_stack(profile, sample->stack), sample->count,
				    sample->value, sample->objects);
	}
}

void profile_add_stall(struct profile *profile, const struct stall *stall)
{
	AUTO(window_unref)
	struct window *window = window_new(stall->end_ns - stall->duration_ns, stall->end_ns);
	struct window_type type = { .name = TYPE_OFFCPU };
	struct sample sample = { labels_ref(stall->labels), stack_ref(stall->stack), 1,
				 .value = stall->duration_ns };

	g_array_append_val(window->types, type);
	g_array_append_val(window->samples, sample);
	profile_add_window(profile, window);
}

const char *group_by_name(enum group_by group_by)
{
	return (const char *[]){ "", "cgroup", "comm", "thread", "reason" }[group_by];
}

static const char *group_of(const struct labels *labels, enum group_by group_by)
{
	const char *const values[] = {
		[GROUP_CGROUP] = labels->cgroup,
		[GROUP_COMM] = labels->comm,
		[GROUP_THREAD] = labels->thread,
		[GROUP_REASON] = labels->reason,
	};

	if (group_by == GROUP_NONE || values[group_by][0])
		return values[group_by];
	return group_by == GROUP_REASON && !g_str_equal(labels->type, FRAME_OMITTED) ? "running" :
										       "[unknown]";
}

struct profile_sample profile_sample(const struct profile *profile, uint32_t number)
{
	uint64_t key = profile->samples.keys[number];
	const struct labels *labels = profile->labels->pdata[pair_first(key)];
	struct amount amount = g_array_index(profile->amounts, struct amount, number);

	return (struct profile_sample){
		labels,		  group_of(labels, profile->options.group_by),
		pair_second(key), amount.count,
		amount.value,	  amount.objects
	};
}

struct span profile_span(const struct profile *profile)
{
	return spans_extent(profile->spans);
}
