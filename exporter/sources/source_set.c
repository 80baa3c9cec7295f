#include "exporter/sources/source_set.h"

#include <sys/eventfd.h>

#include "exporter/metrics/host.h"
#include "exporter/sources/pod_labels.h"
#include "exporter/sources/types.h"

struct source_context {
	struct source_set *set;
	const struct source *source;
	void *state;
	bool is_open;
	bool has_types; /* it has added some, and has not dropped them */
};

struct source_set {
	const struct collector_host *host;
	int wake_fd;
	struct stacks *stacks;

	struct source_context *contexts; /* in the table's order; the last has no source */

	unsigned int n_ids;
	struct recorded_type by_id[SAMPLE_TYPES];
	struct source_context *owners[SAMPLE_TYPES];
	const struct recorded_type *recorded[SAMPLE_TYPES + 1];
};

struct source_set *source_set_new(const struct source *const *table,
				  const struct collector_host *host)
{
	struct source_set *set = g_new0(struct source_set, 1);
	size_t n_sources = 0;

	while (table[n_sources])
		n_sources++;
	set->host = host;
	set->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	set->contexts = g_new0(struct source_context, n_sources + 1);
	for (size_t i = 0; i < n_sources; i++)
		set->contexts[i] = (struct source_context){ .set = set, .source = table[i] };
	return set;
}

void source_set_free(struct source_set *set)
{
	if (!set)
		return;
	for (struct source_context *each = set->contexts; each->source; each++)
		if (each->is_open && each->source->close)
			each->source->close(each->state);
	stacks_free(set->stacks);
	fd_clear(&set->wake_fd);
	g_free(set->contexts);
	g_free(set);
}

struct source_context *source_set_find(struct source_set *set, const char *collector)
{
	for (struct source_context *each = set->contexts; each->source; each++)
		if (each->source->collector &&
		    g_str_equal(each->source->collector->name, collector))
			return each;
	return NULL;
}

int source_open(void *data, void **ret_state, struct error *err)
{
	struct source_context *context = data;
	int r = context->source->open(context, &context->state, err);

	context->is_open = r >= 0;
	*ret_state = context->state;
	return r;
}

static bool is_recording(const struct source_context *context)
{
	return context->is_open && context->has_types;
}

static void list_type(struct source_set *set, const struct recorded_type *type, size_t n_listed)
{
	const struct recorded_type **at = &set->recorded[n_listed];

	for (; at > set->recorded && profile_type_compare(&at[-1]->profile, &type->profile) > 0;
	     at--)
		*at = at[-1];
	*at = type;
}

void source_set_start(struct source_set *set)
{
	size_t n_listed = 0;
	struct error ignored;
	void *state;

	for (struct source_context *each = set->contexts; each->source; each++)
		if (!each->source->collector)
			source_open(each, &state, &ignored);

	for (unsigned int id = 0; id < set->n_ids; id++) {
		set->by_id[id].state = set->owners[id]->state;
		if (set->stacks)
			probes_set_type(stacks_probes(set->stacks), id, &set->by_id[id].profile);
		if (is_recording(set->owners[id]))
			list_type(set, &set->by_id[id], n_listed++);
	}
}

struct stacks *source_set_stacks(const struct source_set *set)
{
	return set->stacks;
}

int source_set_wake_fd(const struct source_set *set)
{
	return set->wake_fd;
}

const struct recorded_type *const *source_set_types(const struct source_set *set)
{
	return set->recorded;
}

const struct recorded_type *source_set_type(const struct source_set *set, unsigned int id)
{
	return &set->by_id[id];
}

void source_set_set_frequency(struct source_set *set, unsigned int hz)
{
	for (struct source_context *each = set->contexts; each->source; each++)
		if (is_recording(each) && each->source->set_frequency)
			each->source->set_frequency(each->state, hz);
}

void source_set_progress(struct source_set *set, int64_t monotonic_ns)
{
	for (struct source_context *each = set->contexts; each->source; each++)
		if (is_recording(each) && each->source->progress)
			each->source->progress(each->state, monotonic_ns);
}

void source_set_before_cut(struct source_set *set, const struct cut *cut)
{
	for (struct source_context *each = set->contexts; each->source; each++)
		if (is_recording(each) && each->source->before_cut)
			each->source->before_cut(each->state, cut);
}

void source_set_name_pods(const struct source_set *set, struct window *window)
{
	if (set->host)
		pod_labels_add_to_window(host_cgroup_names(set->host), window);
}

void source_set_end_window(struct source_set *set, const struct window *window)
{
	for (struct source_context *each = set->contexts; each->source; each++)
		if (is_recording(each) && each->source->end_window)
			each->source->end_window(each->state, window);
}

void source_set_read_overheads(const struct source_set *set, overhead_callback *callback,
			       void *context)
{
	for (const struct source_context *each = set->contexts; each->source; each++)
		if (each->is_open && each->source->overhead_ns)
			callback(context, each->source->overhead_name,
				 each->source->overhead_ns(each->state));
}

const struct collector_host *source_host(const struct source_context *context)
{
	return context->set->host;
}

unsigned int source_add_type(struct source_context *context, const struct profile_type *type)
{
	struct source_set *set = context->set;
	unsigned int id = set->n_ids++;

	g_assert(id < SAMPLE_TYPES);
	set->by_id[id] =
		(struct recorded_type){ .profile = *type, .id = id, .source = context->source };
	set->by_id[id].profile.name = g_intern_string(type->name);
	set->owners[id] = context;
	context->has_types = true;
	return id;
}

void source_drop_types(struct source_context *context)
{
	context->has_types = false;
}

bool source_is_recorded(const struct source_context *context, const struct profile_type *type)
{
	const struct source_set *set = context->set;

	for (unsigned int id = 0; id < set->n_ids; id++)
		if (g_str_equal(set->by_id[id].profile.name, type->name))
			return is_recording(set->owners[id]);
	return false;
}

int source_share_maps(struct source_context *context, struct bpf_object *object,
		      struct settings *ret_settings, struct error *err)
{
	struct source_set *set = context->set;
	int r = set->stacks ? 0 : stacks_new(set->host, set->wake_fd, &set->stacks, err);

	return r < 0 ? r : probes_share(stacks_probes(set->stacks), object, ret_settings, err);
}

struct stacks *source_stacks(const struct source_context *context)
{
	return context->set->stacks;
}

static char *look_up_cgroup(const void *context, uint64_t id)
{
	return cgroup_path_read(stacks_probes(source_stacks(context)), id);
}

struct cgroup_series *source_cgroup_series_new(const struct source_context *context,
					       size_t counts_bytes)
{
	return cgroup_series_new(host_cgroup_selector(source_host(context)), counts_bytes,
				 look_up_cgroup, context);
}

unsigned int source_cgroup_map_size(const struct source_context *context)
{
	return cgroup_series_map_size(host_cgroup_selector(source_host(context)));
}
