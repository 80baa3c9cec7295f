/* A flame graph as a picture for a ticket or a chat: no script, no style sheet, no other file. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "exporter/formats/call_tree.h"
#include "exporter/formats/format.h"

#define MAX_ROWS 5000

/* In pixels. */
#define WIDTH 1200
#define MARGIN 10
#define LINE 18
#define CHARACTER 7.3
#define MIN_LABELLED 24

#define NOTE_CHARACTERS ((glong)((WIDTH - 2 * MARGIN) / CHARACTER))

static void append_text(GString *out, const char *text)
{
	g_autoptr(GString) harmless = g_string_new(NULL);

	append_harmless(harmless, text, '\0');
	/* These characters are valid in UTF-8, but not in XML. */
	g_string_replace(harmless, "\xef\xbf\xbe", "_", 0);
	g_string_replace(harmless, "\xef\xbf\xbf", "_", 0);

	g_autofree char *escaped = g_markup_escape_text(harmless->str, -1);

	g_string_append(out, escaped);
}

/* Writes wrapped text, and returns the y at which the next element can start. */
static int write_note(GString *out, const char *note, int y)
{
	for (glong at = 0, length = g_utf8_strlen(note, -1); at < length; at += NOTE_CHARACTERS) {
		g_autofree char *line =
			g_utf8_substring(note, at, MIN(at + NOTE_CHARACTERS, length));

		g_string_append_printf(out, "<text x=\"%d\" y=\"%d\">", MARGIN, y + 13);
		append_text(out, line);
		g_string_append(out, "</text>\n");
		y += LINE;
	}
	return y;
}

static void write_colour(GString *out, const struct call_row *row, bool compared)
{
	static const int hues[][2] = {
		[CODE_NATIVE] = { 32, 85 },
		[CODE_KERNEL] = { 208, 62 },
		[CODE_INTERPRETED] = { 140, 42 },
		[CODE_OTHER] = { 220, 8 },
	};
	struct call_amount total = row->total;
	double growth = (double)(total.value - total.base) / MAX(MAX(total.value, total.base), 1);

	if (compared)
		g_string_append_printf(out, "hsl(%d,%.0f%%,%.0f%%)", growth > 0 ? 6 : 212,
				       85 * sqrt(fabs(growth)), 88 - 18 * fabs(growth));
	else
		g_string_append_printf(out, "hsl(%d,%d%%,%u%%)", hues[row->function->kind][0],
				       hues[row->function->kind][1],
				       72 + g_str_hash(row->function->name) % 12);
}

static bool is_marked(const struct profile_answer *answer, const struct call_row *row)
{
	return answer->shape.mark && row->level > 0 &&
	       function_filter_matches_name(answer->shape.mark_filter, row->function->name);
}

/* Cuts a name that is wider than so many columns, and ends it with an ellipsis. */
static char *shorten(const char *name, int columns)
{
	const char *cut = name;
	int used = 0;

	for (const char *c = name; *c; c = g_utf8_next_char(c)) {
		if (used < columns)
			cut = c;
		used += g_unichar_iswide(g_utf8_get_char(c)) ? 2 : 1;
		if (used > columns)
			return g_strdup_printf("%.*s\u2026", (int)(cut - name), name);
	}
	return g_strdup(name);
}

static void write_amount(GString *out, const struct profile *profile, int64_t amount, int64_t whole)
{
	g_autofree char *text = amount_text(profile, amount);

	g_string_append_printf(out, "%s, %.2f%%", text, 100.0 * amount / MAX(whole, 1));
}

struct box {
	double x, width;
	int y;
};

/* A picture in a ticket has no tooltips, so a box shows its change if its name leaves room. */
static void write_change(GString *out, const char *name, const char *change, struct box box)
{
	if (box.width >= CHARACTER * (double)(strlen(name) + strlen(change) + 2))
		g_string_append_printf(out,
				       "<text x=\"%.2f\" y=\"13\" text-anchor=\"end\">%s</text>",
				       box.width - 4, change);
}

/* A nested <svg> clips a label whose font is wider than CHARACTER. */
static void write_box(GString *out, const struct profile_answer *answer, const struct call_row *row,
		      struct call_amount whole, struct box box)
{
	g_autofree char *change =
		answer->base ? change_text(answer->profile, row->total.value - row->total.base) :
			       NULL;

	g_string_append_printf(out, "<svg x=\"%.2f\" y=\"%d\" width=\"%.2f\" height=\"%d\"><title>",
			       box.x, box.y, box.width > 2 ? box.width - 0.5 : box.width, LINE - 1);
	append_text(out, row->function->name);
	g_string_append(out, " (");
	write_amount(out, answer->profile, row->total.value, whole.value);
	if (answer->base) {
		g_string_append(out, "; in the base ");
		write_amount(out, answer->profile, row->total.base, whole.base);
		g_string_append_printf(out, "; change %s", change);
	}
	g_string_append(out, ")</title><rect width=\"100%\" height=\"100%\" fill=\"");
	write_colour(out, row, answer->base);
	g_string_append(out, "\"/>");
	/* A comparison's own colour stays visible above the mark. */
	if (is_marked(answer, row))
		g_string_append_printf(
			out, "<rect y=\"%d\" width=\"100%%\" height=\"100%%\" fill=\"%s\"/>",
			answer->base ? LINE - 5 : 0, answer->base ? "#8d46b8" : "#d7a3f2");
	if (box.width >= MIN_LABELLED) {
		g_autofree char *label =
			shorten(row->function->name, (int)((box.width - 5) / CHARACTER));

		g_string_append(out, "<text x=\"3\" y=\"13\">");
		append_text(out, label);
		g_string_append(out, "</text>");
	}
	if (change)
		write_change(out, row->function->name, change, box);
	g_string_append(out, "</svg>\n");
}

/* Returns the bottom of the graph. */
static int write_graph(GString *out, const struct profile_answer *answer, const GArray *rows,
		       int top)
{
	struct call_amount whole = g_array_index(rows, struct call_row, 0).total;
	double scale = (double)(WIDTH - 2 * MARGIN) / call_weight(whole);
	g_autofree double *next_x = g_new0(double, rows->len + 1); /* by level */
	int bottom = top;

	for (guint i = 0; i < rows->len; i++) {
		const struct call_row *row = &g_array_index(rows, struct call_row, i);
		struct box box = { MARGIN + next_x[row->level], scale * call_weight(row->total),
				   top + LINE * (int)row->level };

		write_box(out, answer, row, whole, box);
		next_x[row->level + 1] = next_x[row->level];
		next_x[row->level] += box.width;
		bottom = MAX(bottom, box.y + LINE);
	}
	return bottom;
}

static GBytes *svg_write(const struct profile_answer *answer)
{
	AUTO(call_tree_free) struct call_tree *tree = call_tree_new(answer, MAX_ROWS);
	g_auto(GStrv) notes = profile_answer_notes(answer);
	g_autoptr(GString) body = g_string_new(NULL);
	GString *out = g_string_new(NULL);
	int y = MARGIN;

	for (char **note = notes; *note; note++)
		y = write_note(body, *note, y);
	if (call_weight(g_array_index(tree->rows, struct call_row, 0).total) == 0) {
		y = write_note(body, "No samples.", y);
	} else {
		y = write_note(body,
			       answer->base ? "Red grew and blue shrank. A width is both ranges." :
					      "Orange is native, blue kernel, green interpreted.",
			       y);
		if (answer->shape.mark)
			y = write_note(body, "Purple marks the functions that match.", y);
		y = write_graph(body, answer, tree->rows, y + MARGIN);
	}
	g_string_printf(out,
			"<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\""
			" viewBox=\"0 0 %d %d\" font-family=\"monospace\" font-size=\"12\">\n"
			"<title>cpulens</title>\n"
			"<rect width=\"100%%\" height=\"100%%\" fill=\"white\"/>\n%s</svg>\n",
			WIDTH, y + MARGIN, WIDTH, y + MARGIN, body->str);
	return g_string_free_to_bytes(out);
}

const struct profile_format svg_format = {
	.name = "svg",
	.content_type = "image/svg+xml",
	.detail = DETAIL_STACKS,
	.extension = "svg",
	.write = svg_write,
};
