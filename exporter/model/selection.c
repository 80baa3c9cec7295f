#include "exporter/model/selection.h"

#include <string.h>

#include "exporter/model/id.h"

/* Tools shorten a build id to this many digits, or more. */
#define MIN_SHORT_BUILD_ID 7

void selection_add_filter(struct selection *selection, struct label_filter filter)
{
	g_assert(selection->n_filters < SELECTION_MAX_FILTERS);
	selection->filters[selection->n_filters++] = filter;
}

const char *selection_wanted(const struct selection *selection, const char *name)
{
	for (unsigned int i = 0; i < selection->n_filters; i++)
		if (g_str_equal(selection->filters[i].name, name))
			return selection->filters[i].wanted;
	return NULL;
}

bool selection_needs_ids(const struct selection *selection)
{
	return selection_wanted(selection, LABEL_TRACE_ID) ||
	       selection_wanted(selection, LABEL_SPAN_ID);
}

bool selection_has_type(const struct selection *selection, const char *type)
{
	if (!selection->type.name)
		return profile_id_type_code(type) == selection->hashes.type_code;
	return profile_type_has_part(&selection->type, type);
}

static bool has_build_id(const struct selection *selection, const char *build_id)
{
	if (strlen(selection->build_id) < MIN_SHORT_BUILD_ID)
		return g_str_equal(build_id, selection->build_id);
	return g_str_has_prefix(build_id, selection->build_id);
}

unsigned int selection_test_frame(const struct selection *selection, const struct frame *frame)
{
	unsigned int passed = 0;

	if (selection->build_id && has_build_id(selection, frame->build_id))
		passed |= FRAME_TEST_BUILD_ID;
	if (selection->function && function_filter_matches(selection->function, frame))
		passed |= FRAME_TEST_FUNCTION;
	return passed;
}

bool selection_has_stack(const struct selection *selection, const struct stack *stack)
{
	unsigned int left = selection_frame_tests(selection);

	for (uint32_t i = 0; left && stack && i < stack->n_frames; i++)
		left &= ~selection_test_frame(selection, stack->frames[i]);
	return !left;
}

static bool equals(const char *wanted, const char *value)
{
	return !wanted || g_str_equal(wanted, value);
}

char *selection_find_hashed(const struct selection *selection, const char *cgroup)
{
	const struct selection_hashes *hashes = &selection->hashes;

	if (profile_id_cgroup_hash(cgroup) == hashes->cgroup_hash && equals(hashes->cgroup, cgroup))
		return g_strdup(cgroup);
	if (hashes->scope == HASHED_CGROUP || cgroup[0] != '/' || !cgroup[1])
		return NULL;

	g_autofree char *parent = g_path_get_dirname(cgroup);

	return selection_find_hashed(selection, parent);
}

static bool passes_hash(const struct selection *selection, const struct labels *labels)
{
	if (selection->hashes.scope == HASHED_NONE)
		return true;

	g_autofree char *found = selection_find_hashed(selection, labels_get(labels, LABEL_CGROUP));

	return found;
}

static bool passes_filter(const struct label_filter *filter, const char *value)
{
	bool (*passes)(const char *wanted, const char *value) = filter->passes ?: equals;

	return passes(filter->wanted, value) || (filter->given && passes(filter->given, value));
}

static bool is_about_thread(const struct label_filter *filter)
{
	return g_str_equal(filter->key, LABEL_THREAD) || g_str_equal(filter->key, LABEL_TID);
}

bool selection_has_process(const struct selection *selection, const struct labels *labels)
{
	const char *reason = selection->type.only_reason;

	if (reason && !g_str_equal(reason, labels_get(labels, LABEL_REASON)))
		return false;
	for (unsigned int i = 0; i < selection->n_filters; i++) {
		const struct label_filter *filter = &selection->filters[i];

		if (!is_about_thread(filter) &&
		    !passes_filter(filter, labels_get(labels, filter->key)))
			return false;
	}
	return passes_hash(selection, labels);
}

static bool has_thread(const struct selection *selection, const char *name, const char *tid)
{
	for (unsigned int i = 0; i < selection->n_filters; i++) {
		const struct label_filter *filter = &selection->filters[i];

		if (is_about_thread(filter) &&
		    !passes_filter(filter, g_str_equal(filter->key, LABEL_TID) ? tid : name))
			return false;
	}
	return true;
}

bool selection_has_labels(const struct selection *selection, const struct labels *labels)
{
	return has_thread(selection, labels_get(labels, LABEL_THREAD),
			  labels_get(labels, LABEL_TID)) &&
	       selection_has_process(selection, labels);
}

bool selection_has_event(const struct selection *selection, const struct event *event)
{
	struct label_number tid = label_number(event->tid);

	return selection_has_type(selection, event->type) &&
	       selection_has_cpu(selection, event->cpu) &&
	       has_thread(selection, labels_get(event->labels, LABEL_THREAD), tid.text) &&
	       selection_has_process(selection, event->labels);
}
