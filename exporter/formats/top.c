/* A table of functions for a terminal: the heaviest, or those whose share changed most. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "exporter/base/hash.h"
#include "exporter/formats/format.h"
#include "exporter/formats/story.h"
#include "exporter/model/event_facts.h"

#define MAX_ROWS 60

/* A table has many rows, and at two standard errors chance alone would mark one in twenty. */
#define SIGNIFICANT_ERRORS 3

/* With fewer samples of either event, one standard error of an IPC is above a fifth of it. */
#define MIN_IPC_SAMPLES 25

enum side {
	NOW,
	BASE,
	INSTRUCTIONS,
	SIDES
};

struct row {
	const char *groups[PROFILE_MAX_GROUPS + 1]; /* the last is NULL */
	const char *function;
	double self[SIDES], total[SIDES]; /* shares */
	uint64_t self_samples[SIDES];
	uint64_t objects;    /* allocated in it and below it */
	uint64_t counted_in; /* the last sample that added to `total`: recursion counts once */
};

static guint row_hash(gconstpointer data)
{
	const struct row *row = data;
	guint hash = hash_table_text(row->function);

	for (const char *const *group = row->groups; *group; group++)
		hash = hash * 31 + hash_table_text(*group);
	return hash;
}

static int compare_names(const struct row *x, const struct row *y)
{
	int order = strcmp(x->function, y->function);

	for (size_t i = 0; order == 0 && x->groups[i]; i++)
		order = strcmp(x->groups[i], y->groups[i]);
	return order;
}

static gboolean row_equal(gconstpointer a, gconstpointer b)
{
	return compare_names(a, b) == 0;
}

static struct row *find_row(GHashTable *rows, const struct row *model)
{
	struct row *row = g_hash_table_lookup(rows, model);

	if (!row) {
		row = g_memdup2(model, sizeof(*model));
		g_hash_table_add(rows, row);
	}
	return row;
}

/*
 * Returns the variance of a share p, divided by p(1 - p). That is 1/n for n equal samples, and more
 * when a few heavy ones make up most of the profile.
 */
static double add_side(GHashTable *rows, const struct profile *profile, enum side side)
{
	double variance = 0;

	for (uint32_t number = 1; number <= profile->samples.count; number++) {
		struct profile_sample sample = profile_sample(profile, number);
		double share = (double)sample.value / MAX(profile->value, 1);
		struct row model = {};

		for (unsigned int i = 0; i < profile->n_groups; i++)
			model.groups[i] = profile_group(profile, sample.labels_number, i);
		variance += share * share / MAX(sample.count, 1);
		for (uint32_t node = sample.node; node; node = profile_caller(profile, node)) {
			const struct frame *frame = profile_frame(profile, node);

			for (uint32_t i = 0; i < frame->n_lines; i++) {
				model.function = frame->lines[i].function;

				struct row *row = find_row(rows, &model);

				if (node == sample.node && i == 0) {
					row->self[side] += share;
					row->self_samples[side] += sample.count;
				}
				if (row->counted_in == pair(side, number))
					continue;
				row->total[side] += share;
				row->objects += sample.objects;
				row->counted_in = pair(side, number);
			}
		}
	}
	return variance;
}

/* Rounded, so that the order in which shares were added up does not show. */
static double change(const double shares[2])
{
	return round((shares[NOW] - shares[BASE]) * 1e9) / 1e9;
}

static int row_compare(const void *a, const void *b)
{
	const struct row *x = a, *y = b;
	double order = fabs(change(y->self)) - fabs(change(x->self));

	if (order == 0)
		order = fabs(change(y->total)) - fabs(change(x->total));
	if (order != 0)
		return order > 0 ? 1 : -1;
	return compare_names(x, y);
}

static void write_share(GString *out, const struct profile *profile, double share)
{
	g_autofree char *amount = amount_text(profile, share * profile->value);

	g_string_append_printf(out, "%10s %6.1f%% ", amount, 100 * share);
}

static void write_change(GString *out, const double shares[2], const double variances[2])
{
	double variance = variances[NOW] + variances[BASE];
	double pooled = (shares[NOW] * variances[BASE] + shares[BASE] * variances[NOW]) / variance;
	double error = sqrt(fabs(pooled * (1 - pooled)) * variance);

	g_string_append_printf(out, "%6.1f%% %6.1f%% %+7.1f%c ", 100 * shares[BASE],
			       100 * shares[NOW], 100 * change(shares),
			       fabs(change(shares)) > SIGNIFICANT_ERRORS * error ? ' ' : '~');
}

static void write_ipc(GString *out, const struct profile_answer *answer, const struct row *row)
{
	double cycles = row->self[NOW] * answer->profile->value;
	double instructions = row->self[INSTRUCTIONS] * answer->instructions->value;
	bool few = MIN(row->self_samples[NOW], row->self_samples[INSTRUCTIONS]) < MIN_IPC_SAMPLES;

	if (cycles > 0)
		g_string_append_printf(out, "%6.2f%c", instructions / cycles, few ? '~' : ' ');
	else
		g_string_append_printf(out, "%6s ", "-");
}

/* `groups` ends with NULL, or is NULL. Each is a column of its width. */
static void write_names(GString *out, const char *const *groups, const int *widths,
			const char *function)
{
	g_string_append_c(out, ' ');
	for (size_t i = 0; groups && groups[i]; i++) {
		append_harmless(out, groups[i], '\0');
		g_string_append_printf(out, "%*s",
				       widths[i] + 2 - (int)g_utf8_strlen(groups[i], -1), "");
	}
	append_harmless(out, function, '\0');
	g_string_append_c(out, '\n');
}

static bool has_objects(const struct profile_answer *answer)
{
	return answer->profile->type.objects_name;
}

static void write_heading(GString *out, const struct profile_answer *answer, const int *widths)
{
	const struct profile *profile = answer->profile;
	g_autofree char *total = amount_text(profile, profile->value);

	if (answer->base) {
		g_autofree char *base = amount_text(
			profile, answer->base->value * profile_answer_base_scale(answer));

		g_string_append_printf(out, "Total: %s, against %s in the base.\n", total, base);
		g_string_append_printf(
			out,
			"Changes are in points of share; ~ is within sampling error.\n"
			"\n%7s %7s %7s  %7s %7s %7s  ",
			"base", "self", "change", "base", "total", "change");
	} else if (answer->instructions) {
		g_string_append_printf(
			out,
			"Total: %s. IPC is of a function's own code; ~ has too few samples.\n\n%10s %7s %10s %7s %6s ",
			total, "self", "self%", "total", "total%", "IPC");
	} else {
		g_string_append_printf(out, "Total: %s.\n\n%10s %7s %10s %7s ", total, "self",
				       "self%", "total", "total%");
		if (has_objects(answer))
			g_string_append_printf(out, "%10s ", "objects");
	}
	write_names(out, profile->options.group_by, widths, "function");
}

static void widen(int *widths, const char *const *groups)
{
	for (size_t i = 0; groups && groups[i]; i++)
		widths[i] = MAX(widths[i], g_utf8_strlen(groups[i], -1));
}

static void write_table(GString *out, const struct profile_answer *answer)
{
	g_autoptr(GHashTable) rows = g_hash_table_new_full(row_hash, row_equal, g_free, NULL);
	double variances[] = { add_side(rows, answer->profile, NOW),
			       answer->base ? add_side(rows, answer->base, BASE) : 0 };

	if (answer->instructions)
		add_side(rows, answer->instructions, INSTRUCTIONS);

	g_autoptr(GList) sorted = g_list_sort(g_hash_table_get_keys(rows), row_compare);
	GList *end = g_list_nth(sorted, MAX_ROWS);
	int widths[PROFILE_MAX_GROUPS] = {};

	widen(widths, answer->profile->options.group_by);
	for (GList *link = sorted; link != end; link = link->next)
		widen(widths, ((struct row *)link->data)->groups);
	write_heading(out, answer, widths);

	for (GList *link = sorted; link != end; link = link->next) {
		const struct row *row = link->data;

		if (change(row->self) == 0 && change(row->total) == 0)
			return;
		if (answer->base) {
			write_change(out, row->self, variances);
			write_change(out, row->total, variances);
		} else {
			write_share(out, answer->profile, row->self[NOW]);
			write_share(out, answer->profile, row->total[NOW]);
		}
		if (answer->instructions)
			write_ipc(out, answer, row);
		if (has_objects(answer))
			g_string_append_printf(out, "%10" PRIu64 " ", row->objects);
		write_names(out, row->groups, widths, row->function);
	}
	if (end)
		g_string_append_printf(out, "... and %u more functions\n", g_list_length(end));
}

/* For one wait every row would read 100%, so this shows its stack, the innermost frame first. */
static void write_stack(GString *out, const struct stack *stack)
{
	for (uint32_t i = 0; i < stack->n_frames; i++)
		for (uint32_t j = 0; j < stack->frames[i]->n_lines; j++) {
			const struct frame_line *line = &stack->frames[i]->lines[j];
			g_autofree char *text =
				line->line ? g_strdup_printf(" %s  %s:%u", line->function,
							     line->file, line->line) :
					     g_strdup_printf(" %s", line->function);

			write_names(out, NULL, NULL, text);
		}
}

static void write_side(GString *out, const struct event *side)
{
	g_autofree char *name = story_name(side);

	if (!side->stack)
		return;
	g_string_append(out, "\nThe stack of ");
	append_harmless(out, name, '\0');
	g_string_append(out, ":\n");
	write_stack(out, side->stack);
}

/* The last cause is a thread that came before. */
static void write_deadlock(GString *out, const struct event *stall)
{
	write_side(out, stall);
	for (unsigned int i = 0; i + 1 < event_n_causes(stall); i++)
		write_side(out, event_cause(stall, i));
}

static void write_stall(GString *out, const struct profile_answer *answer)
{
	const struct stack *stack = profile_answer_stack(answer);
	bool is_sampled = event_is_busy(&answer->stall) || !stack;

	if (event_has(&answer->stall, LABEL_DEADLOCK) && !answer->causes.only) {
		write_deadlock(out, &answer->stall);
	} else if (is_sampled && answer->profile->value) {
		write_table(out, answer);
	} else if (stack) {
		g_string_append_c(out, '\n');
		write_stack(out, stack);
	}
}

static GBytes *top_write(const struct profile_answer *answer)
{
	g_auto(GStrv) notes = profile_answer_notes(answer);
	GString *out = g_string_new(NULL);

	for (char **note = notes; *note; note++)
		g_string_append_printf(out, "%s\n", *note);
	if (answer->stall.labels)
		write_stall(out, answer);
	else
		write_table(out, answer);
	return g_string_free_to_bytes(out);
}

const struct profile_format top_format = {
	.name = "top",
	.content_type = "text/plain; charset=utf-8",
	.detail = DETAIL_STACKS,
	.shows_ratio = true,
	.write = top_write,
};
