/* One line a stack, the root first: what flame graph tools read. */
#include <inttypes.h>
#include <string.h>

#include "exporter/formats/format.h"

/* A space, a sign, 19 digits and a newline. */
#define MAX_VALUE_BYTES 22

struct line {
	char *stack;
	double value;
};

static char *stack_text(const struct profile *profile, const struct profile_sample *sample)
{
	g_autoptr(GPtrArray) names = g_ptr_array_new();
	GString *text = g_string_new(NULL);

	for (uint32_t node = sample->node; node; node = profile_caller(profile, node)) {
		const struct frame *frame = profile_frame(profile, node);

		for (uint32_t i = 0; i < frame->n_lines; i++)
			g_ptr_array_add(names, (char *)frame->lines[i].function);
	}
	for (unsigned int i = profile->n_groups; i > 0; i--)
		g_ptr_array_add(names,
				(char *)profile_group(profile, sample->labels_number, i - 1));

	for (guint i = names->len; i > 0; i--) {
		append_harmless(text, names->pdata[i - 1], ';');
		if (i > 1)
			g_string_append_c(text, ';');
	}

	size_t size = text->len + 1;

	return g_realloc(g_string_free(text, false), size);
}

/* Stops when it has used up `*room`. */
static void add_lines(GArray *lines, const struct profile *profile, double scale, uint64_t unit,
		      int64_t *room)
{
	for (uint32_t number = 1; number <= profile->samples.count && *room >= 0; number++) {
		struct profile_sample sample = profile_sample(profile, number);
		struct line line = { stack_text(profile, &sample),
				     scale * ((double)sample.value / unit) };

		g_array_append_val(lines, line);
		*room -= strlen(line.stack) + MAX_VALUE_BYTES;
	}
}

static void line_clear(gpointer line)
{
	g_free(((struct line *)line)->stack);
}

static int line_compare(const void *a, const void *b)
{
	return g_strcmp0(((const struct line *)a)->stack, ((const struct line *)b)->stack);
}

/*
 * Time on the CPU is given in samples. Those that were taken at a higher rate stand for less time,
 * so all are converted to the lowest rate in the answer.
 */
static uint64_t value_unit(const struct profile_answer *answer)
{
	if (!answer->profile->type.is_periodic)
		return 1;
	return MAX(answer->profile->period, answer->base ? answer->base->period : 0) ?: 1;
}

static GBytes *folded_write(const struct profile_answer *answer)
{
	g_autoptr(GArray) lines = g_array_new(true, false, sizeof(struct line));
	int64_t room = FORMAT_MAX_BYTES;
	uint64_t unit = value_unit(answer);

	g_array_set_clear_func(lines, line_clear);
	add_lines(lines, answer->profile, 1, unit, &room);
	if (answer->base)
		add_lines(lines, answer->base, -profile_answer_base_scale(answer), unit, &room);
	if (room < 0)
		return NULL;
	g_array_sort(lines, line_compare);

	GString *out = g_string_new(NULL);
	double sum = 0, carry = 0;

	/* Stacks that differ only in their files read the same here, and become one line. */
	for (struct line *line = (void *)lines->data; line->stack; line++) {
		sum += line->value;
		if (line_compare(line, line + 1) != 0) {
			int64_t value = round_carrying(sum, &carry);

			if (value)
				g_string_append_printf(out, "%s %" PRId64 "\n", line->stack, value);
			sum = 0;
		}
	}
	return g_string_free_to_bytes(out);
}

const struct profile_format folded_format = {
	.name = "folded",
	.content_type = "text/plain; charset=utf-8",
	.detail = DETAIL_STACKS,
	.write = folded_write,
};
