/* A table of functions for a terminal: the heaviest, or those whose time changed most. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "exporter/base/hash.h"
#include "exporter/formats/call_tree.h"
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

/* What a function took by itself, or with its callees. */
struct part {
	double shares[SIDES];
	double change; /* in the profile's unit; with no base, all that it took */
};

struct row {
	const char *groups[PROFILE_MAX_GROUPS + 1]; /* the last is NULL */
	const char *function;
	struct part self, total;
	uint64_t self_samples[SIDES];
	uint64_t objects;    /* allocated in it and below it */
	uint64_t counted_in; /* the last sample that added to `total`: recursion counts once */
};

/* Each side's total, and the weight of one sample, with the base scaled to the range's length. */
struct scale {
	double wholes[SIDES], weights[SIDES];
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
 * Returns what one sample typically weighs: the variance of an amount, divided by that amount. It
 * is above the mean when a few heavy samples make up most of the profile.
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
					row->self.shares[side] += share;
					row->self_samples[side] += sample.count;
				}
				if (row->counted_in == pair(side, number))
					continue;
				row->total.shares[side] += share;
				row->objects += sample.objects;
				row->counted_in = pair(side, number);
			}
		}
	}
	return variance * profile->value;
}

/* Shares would mislead here: one function's falls whenever another grows. */
static void find_change(struct part *part, const struct scale *scale)
{
	double change =
		part->shares[NOW] * scale->wholes[NOW] - part->shares[BASE] * scale->wholes[BASE];
	double step = MAX(MAX(scale->wholes[NOW], scale->wholes[BASE]), 1) / 1e9;

	/* Rounded, so that the order in which shares were added up does not show. */
	part->change = round(change / step) * step;
}

/* If nothing changed, both sides estimate one amount, and each counts by its precision. */
static bool is_significant(const struct part *part, const struct scale *scale)
{
	double variance = part->shares[NOW] * scale->wholes[NOW] * scale->weights[BASE] +
			  part->shares[BASE] * scale->wholes[BASE] * scale->weights[NOW];

	return fabs(part->change) > SIGNIFICANT_ERRORS * sqrt(variance);
}

static struct scale add_sides(GHashTable *rows, const struct profile_answer *answer)
{
	struct scale scale = { .wholes[NOW] = answer->profile->value,
			       .weights[NOW] = add_side(rows, answer->profile, NOW) };
	GHashTableIter iter;
	struct row *row;

	if (answer->base) {
		double factor = profile_answer_base_scale(answer);
		double weight = add_side(rows, answer->base, BASE);

		/* A side with no samples takes the other's weight. */
		scale.wholes[BASE] = factor * answer->base->value;
		scale.weights[BASE] = factor * (weight ?: scale.weights[NOW]);
		scale.weights[NOW] = scale.weights[NOW] ?: weight;
	}
	if (answer->instructions)
		add_side(rows, answer->instructions, INSTRUCTIONS);
	g_hash_table_iter_init(&iter, rows);
	while (g_hash_table_iter_next(&iter, (gpointer *)&row, NULL)) {
		find_change(&row->self, &scale);
		find_change(&row->total, &scale);
	}
	return scale;
}

static int row_compare(const void *a, const void *b)
{
	const struct row *x = a, *y = b;
	double order = fabs(y->self.change) - fabs(x->self.change);

	if (order == 0)
		order = fabs(y->total.change) - fabs(x->total.change);
	if (order != 0)
		return order > 0 ? 1 : -1;
	return compare_names(x, y);
}

static void write_share(GString *out, const struct profile *profile, double share)
{
	g_autofree char *amount = amount_text(profile, share * profile->value);

	g_string_append_printf(out, "%10s %6.1f%% ", amount, 100 * share);
}

static void write_change(GString *out, const struct profile *profile, const struct part *part,
			 const struct scale *scale)
{
	g_autofree char *change = change_text(profile, part->change);

	g_string_append_printf(out, "%6.1f%% %6.1f%% %9s%c ", 100 * part->shares[BASE],
			       100 * part->shares[NOW], change,
			       is_significant(part, scale) ? ' ' : '~');
}

static void write_ipc(GString *out, const struct profile_answer *answer, const struct row *row)
{
	double cycles = row->self.shares[NOW] * answer->profile->value;
	double instructions = row->self.shares[INSTRUCTIONS] * answer->instructions->value;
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
			"Each share is of its own total, but changes are absolute; ~ is within sampling error.\n"
			"\n%7s %7s %9s  %7s %7s %9s  ",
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
	struct scale scale = add_sides(rows, answer);
	g_autoptr(GList) sorted = g_list_sort(g_hash_table_get_keys(rows), row_compare);
	GList *end = g_list_nth(sorted, MAX_ROWS);
	int widths[PROFILE_MAX_GROUPS] = {};

	widen(widths, answer->profile->options.group_by);
	for (GList *link = sorted; link != end; link = link->next)
		widen(widths, ((struct row *)link->data)->groups);
	write_heading(out, answer, widths);

	for (GList *link = sorted; link != end; link = link->next) {
		const struct row *row = link->data;

		if (row->self.change == 0 && row->total.change == 0)
			return;
		if (answer->base) {
			write_change(out, answer->profile, &row->self, &scale);
			write_change(out, answer->profile, &row->total, &scale);
		} else {
			write_share(out, answer->profile, row->self.shares[NOW]);
			write_share(out, answer->profile, row->total.shares[NOW]);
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
	.shows_self = true,
	.write = top_write,
};
