/* The source lines of one function, with the time in each and under each. */
#include <errno.h>
#include <string.h>

#include "exporter/base/json.h"
#include "exporter/base/sorted.h"
#include "exporter/formats/call_tree.h"
#include "exporter/web/ui/api.h"

#define MAX_LINES 500

struct hot_line {
	const char *file;
	uint32_t line;
	double self[2], total[2]; /* in the range, and in the base */
	uint64_t counted_in;	  /* the last sample that added to `total`: recursion counts once */
};

static guint line_hash(gconstpointer line)
{
	return ((const struct hot_line *)line)->line;
}

static int line_compare(const struct hot_line *a, const struct hot_line *b)
{
	return strcmp(a->file, b->file) ?: COMPARE(a->line, b->line);
}

static gboolean line_equal(gconstpointer a, gconstpointer b)
{
	return line_compare(a, b) == 0;
}

static int heavier_first(gconstpointer a, gconstpointer b)
{
	const struct hot_line *x = a, *y = b;
	double more = y->total[0] + y->total[1] - x->total[0] - x->total[1];

	return COMPARE(more, 0) ?: line_compare(x, y);
}

static struct hot_line *find_line(GHashTable *lines, const struct frame_line *line)
{
	struct hot_line model = { .file = line->file, .line = line->line };
	struct hot_line *found = g_hash_table_lookup(lines, &model);

	if (!found) {
		found = g_memdup2(&model, sizeof(model));
		g_hash_table_add(lines, found);
	}
	return found;
}

static void add_side(GHashTable *lines, const struct profile_answer *answer,
		     struct function_name function, bool is_base)
{
	const struct profile *profile = is_base ? answer->base : answer->profile;
	double scale = is_base ? profile_answer_base_scale(answer) : 1;

	for (uint32_t number = 1; number <= profile->samples.count; number++) {
		struct profile_sample sample = profile_sample(profile, number);

		for (uint32_t node = sample.node; node; node = profile_caller(profile, node)) {
			const struct frame *frame = profile_frame(profile, node);

			for (uint32_t i = 0; i < frame->n_lines; i++) {
				if (!function_name_is(function, frame, &frame->lines[i]))
					continue;

				struct hot_line *line = find_line(lines, &frame->lines[i]);

				if (node == sample.node && i == 0)
					line->self[is_base] += scale * sample.value;
				if (line->counted_in != pair(is_base, number))
					line->total[is_base] += scale * sample.value;
				line->counted_in = pair(is_base, number);
			}
		}
	}
}

static void add_amount(cJSON *json, const char *name, const double *amounts)
{
	cJSON *amount = cJSON_AddObjectToObject(json, name);

	cJSON_AddNumberToObject(amount, "value", amounts[0]);
	cJSON_AddNumberToObject(amount, "base", amounts[1]);
}

static void add_lines(cJSON *array, GHashTable *lines)
{
	g_autoptr(GList) sorted = g_list_sort(g_hash_table_get_keys(lines), heavier_first);

	for (GList *link = sorted, *end = g_list_nth(sorted, MAX_LINES); link != end;
	     link = link->next) {
		const struct hot_line *line = link->data;
		cJSON *json = cJSON_CreateObject();

		cJSON_AddStringToObject(json, "file", line->file);
		cJSON_AddNumberToObject(json, "line", line->line);
		add_amount(json, "self", line->self);
		add_amount(json, "total", line->total);
		cJSON_AddItemToArray(array, json);
	}
}

int api_lines(const struct query_sources *sources, struct profile_request *request, cJSON *json,
	      struct error *err)
{
	AUTO(profile_answer_free) struct profile_answer *answer = NULL;

	if (!request->lines_of.name)
		return error_set(err, -EINVAL, "of= must name the function whose lines are wanted");
	request->detail = DETAIL_LINES;
	request->shape.keeps_callers_first = true;

	int r = query_profile(sources, request, &answer, err);

	if (r < 0)
		return r;

	g_autoptr(GHashTable) lines = g_hash_table_new_full(line_hash, line_equal, g_free, NULL);

	/* A frame of a coarsened profile has the line of whichever sample came first. */
	if (!answer->coarsened)
		add_side(lines, answer, request->lines_of, false);
	if (!answer->coarsened && answer->base)
		add_side(lines, answer, request->lines_of, true);
	cJSON_AddBoolToObject(json, "coarsened", answer->coarsened);
	add_lines(cJSON_AddArrayToObject(json, "lines"), lines);
	return 0;
}
