/* A profile's call tree, with all that the page says about it. */
#include <inttypes.h>
#include <string.h>

#include "exporter/base/json.h"
#include "exporter/formats/call_tree.h"
#include "exporter/formats/stall_list.h"
#include "exporter/model/event_facts.h"
#include "exporter/web/ui/api.h"

#define MAX_ROWS 100000

static bool is_incomplete(const struct profile *profile, uint32_t node)
{
	while (profile_caller(profile, node))
		node = profile_caller(profile, node);

	const char *root = profile_frame(profile, node)->lines[0].function;

	return g_str_equal(root, FRAME_BROKEN) || g_str_equal(root, FRAME_TRUNCATED);
}

static void add_coverage(cJSON *json, const struct profile *profile)
{
	uint64_t broken = 0;

	for (uint32_t number = 1; number <= profile->samples.count; number++) {
		struct profile_sample sample = profile_sample(profile, number);

		if (is_incomplete(profile, sample.node))
			broken += sample.count;
	}
	json_add_time(json, "from", profile_span(profile).from_ns);
	json_add_time(json, "to", profile_span(profile).to_ns);
	cJSON_AddNumberToObject(json, "seconds", (double)profile->covered_ns / NS_PER_SECOND);
	cJSON_AddNumberToObject(json, "gaps", profile->spans->len - 1);
	cJSON_AddNumberToObject(json, "samples", profile->count);
	cJSON_AddNumberToObject(json, "broken", broken);
	cJSON_AddNumberToObject(json, "lost", profile->lost);
	cJSON_AddNumberToObject(json, "omitted", profile->omitted);
}

/* Adds the filters that an id implies, spelled as parameters. */
static void add_filters(cJSON *json, const struct profile_answer *answer)
{
	const struct selection *selection = answer->profile->options.selection;
	const struct labels *wait = answer->stall.labels;
	g_autofree char *cpu = g_strdup_printf("%u", selection->cpu);
	struct label_number tid = label_number(answer->stall.tid);
	const char *cgroup =
		wait ? labels_get(wait, LABEL_CGROUP) : answer->profile->id_matches.cgroups[0];
	const char *reason =
		wait ? labels_get(wait, LABEL_REASON) : selection_wanted(selection, LABEL_REASON);

	if (cgroup && cgroup[0] == '/')
		cJSON_AddStringToObject(json, "cgroup", cgroup);
	if (reason && !event_is_busy(&answer->stall))
		cJSON_AddStringToObject(json, "reason", reason);
	if (event_is_busy(&answer->stall))
		cJSON_AddStringToObject(json, "tid", tid.text);
	if (selection->has_cpu)
		cJSON_AddStringToObject(json, "cpu", cpu);
}

static cJSON *function_json(const char *name, enum code_kind kind, const char *mapping)
{
	cJSON *json = cJSON_CreateObject();

	cJSON_AddStringToObject(json, "name", name);
	cJSON_AddStringToObject(json, "kind", code_kind_name(kind));
	cJSON_AddStringToObject(json, "mapping", mapping);
	return json;
}

static void add_stack(cJSON *array, const struct stack *stack)
{
	for (uint32_t i = 0; stack && i < stack->n_frames; i++) {
		const struct frame *frame = stack->frames[i];

		for (uint32_t j = 0; j < frame->n_lines; j++) {
			const struct frame_line *line = &frame->lines[j];
			cJSON *json =
				function_json(line->function, code_kind_of(frame), frame->mapping);

			cJSON_AddStringToObject(json, "file", line->file);
			cJSON_AddNumberToObject(json, "line", line->line);
			cJSON_AddItemToArray(array, json);
		}
	}
}

static void add_stall(cJSON *json, const struct profile_answer *answer)
{
	const struct event *stall = &answer->stall, *only = answer->causes.only;
	const struct stack *stack = profile_answer_stack(answer);
	uint64_t stand_in_ns = 0;

	if (stack || !answer->causes.are_shown)
		add_stack(cJSON_AddArrayToObject(json, "stack"), stack);
	if (event_is_busy(stall) && !answer->causes.are_shown)
		cJSON_AddTrueToObject(json, "busy");
	for (unsigned int i = 0; answer->causes.are_shown && i < event_n_causes(stall); i++)
		if (!only || only == event_cause(stall, i))
			stand_in_ns += event_sum_samples(event_cause(stall, i)).stand_in_value;
	if (stand_in_ns)
		cJSON_AddNumberToObject(json, "stand_in", stand_in_ns);
	cJSON_AddItemToObject(json, "stall", stall_json(stall, NULL));
}

static void add_tree(cJSON *json, const struct profile_answer *answer)
{
	AUTO(call_tree_free) struct call_tree *tree = call_tree_new(answer, MAX_ROWS);
	cJSON *functions = cJSON_AddArrayToObject(json, "functions");
	/* As text, since cJSON would take a hundred bytes for each number. */
	g_autoptr(GString) nodes = g_string_new("[");

	for (guint i = 0; i < tree->functions->len; i++) {
		const struct call_function *function = tree->functions->pdata[i];

		cJSON_AddItemToArray(functions, function_json(function->name, function->kind,
							      function->mapping));
	}
	for (guint i = 0; i < tree->rows->len; i++) {
		const struct call_row *row = &g_array_index(tree->rows, struct call_row, i);

		g_string_append_printf(nodes, "%s[%u,%u,%" PRId64 ",%" PRId64 "]", i ? "," : "",
				       row->level, row->function->index, row->total.value,
				       row->total.base);
	}
	cJSON_AddRawToObject(json, "nodes", g_string_append_c(nodes, ']')->str);
	cJSON_AddBoolToObject(json, "pruned", tree->pruned);
}

int api_graph(const struct query_sources *sources, struct profile_request *request, cJSON *json,
	      struct error *err)
{
	AUTO(profile_answer_free) struct profile_answer *answer = NULL;

	request->detail = DETAIL_STACKS;

	int r = query_profile(sources, request, &answer, err);

	if (r < 0)
		return r;
	cJSON_AddStringToObject(json, "type", answer->profile->type.name);
	cJSON_AddStringToObject(json, "unit", profile_unit_name(answer->profile->type.unit));
	add_coverage(json, answer->profile);
	if (answer->recording)
		cJSON_AddStringToObject(json, "recording", answer->recording);
	if (answer->base)
		add_coverage(cJSON_AddObjectToObject(json, "base"), answer->base);
	if (request->id)
		add_filters(cJSON_AddObjectToObject(json, "filters"), answer);
	if (answer->stall.labels)
		add_stall(json, answer);
	add_tree(json, answer);
	return 0;
}
