#include "exporter/formats/notes.h"

#include <inttypes.h>
#include <math.h>

#include "exporter/base/clock.h"
#include "exporter/formats/story.h"

#define MAX_LISTED_GAPS 10

int64_t round_carrying(double value, double *carry)
{
	int64_t rounded = fabs(value) < 0x1p62 ? (int64_t)value : 0;

	if (rounded == value)
		return rounded;
	rounded = llround(value + *carry);
	*carry += value - rounded;
	return rounded;
}

char *nanoseconds_text(double ns)
{
	if (fabs(ns) >= 999.5 * NS_PER_SECOND)
		return g_strdup_printf("%.0f s", ns / NS_PER_SECOND);
	if (fabs(ns) >= 999.5 * NS_PER_MS || ns == 0)
		return g_strdup_printf("%.3g s", ns / NS_PER_SECOND);
	if (fabs(ns) >= 999.5 * NS_PER_US)
		return g_strdup_printf("%.3g ms", ns / NS_PER_MS);
	return g_strdup_printf("%.3g us", ns / NS_PER_US);
}

char *amount_text(const struct profile *profile, double amount)
{
	switch (profile->type.unit) {
	case UNIT_BYTES:
		return g_format_size_full(llround(amount), G_FORMAT_SIZE_IEC_UNITS);
	case UNIT_NANOSECONDS:
		return nanoseconds_text(amount);
	default:
		return g_strdup_printf("%.0f", amount);
	}
}

void append_harmless(GString *out, const char *text, char separator)
{
	const char *c = text;

	/* Nearly every name is plain ASCII, and is copied in one piece. */
	while (*c >= ' ' && *c <= '~' && *c != separator)
		c++;
	g_string_append_len(out, text, c - text);
	for (; *c; c = g_utf8_next_char(c)) {
		gunichar character = g_utf8_get_char(c);

		if (g_unichar_iscntrl(character) || character == 0x2028 || character == 0x2029)
			character = '_';
		g_string_append_unichar(out, *c == separator ? ':' : character);
	}
}

char *profile_gaps_text(const struct profile *profile)
{
	const struct span *spans = (void *)profile->spans->data;
	GString *text = g_string_new(NULL);

	for (guint i = 1; i < profile->spans->len && i <= MAX_LISTED_GAPS; i++) {
		g_autofree char *from = clock_format(spans[i - 1].to_ns);
		g_autofree char *to = clock_format(spans[i].from_ns);

		g_string_append_printf(text, "%s%s/%s", i > 1 ? ", " : "", from, to);
	}
	if (profile->spans->len > MAX_LISTED_GAPS + 1)
		g_string_append_printf(text, ", and %u more",
				       profile->spans->len - MAX_LISTED_GAPS - 1);
	return g_string_free(text, false);
}

void add_note(GStrvBuilder *notes, const char *format, ...)
{
	g_autoptr(GString) harmless = g_string_new(NULL);
	va_list args;

	va_start(args, format);
	g_autofree char *note = g_strdup_vprintf(format, args);
	va_end(args);

	append_harmless(harmless, note, '\0');
	g_strv_builder_add(notes, harmless->str);
}

static void describe_profile(GStrvBuilder *notes, const char *title, const struct profile *profile)
{
	struct span span = profile_span(profile);
	g_autofree char *from = clock_format(span.from_ns), *to = clock_format(span.to_ns);
	g_autofree char *length = nanoseconds_text(profile->covered_ns);
	g_autofree char *gaps = profile_gaps_text(profile);

	add_note(notes, "%s: %s from %s to %s, %s recorded, %" PRIu64 " samples, %" PRIu64 " lost.",
		 title, profile->type.name, from, to, length, profile->count, profile->lost);
	if (gaps[0])
		add_note(notes, "Gaps: %s.", gaps);
	if (profile->covered_ns > span.to_ns - span.from_ns)
		add_note(notes, "The clock stepped back, so some of this time was recorded twice.");
	if (profile->omitted)
		add_note(notes,
			 "Too many stacks: %" PRIu64 " samples are under " FRAME_OMITTED
			 ". Shorten the range, or add a filter.",
			 profile->omitted);
}

static void describe_blame(GStrvBuilder *notes)
{
	add_note(notes, "These stacks made other threads wait, and weigh the time that those lost. "
			"group_by=cause_comm shows whose they are.");
	add_note(notes, "Filters choose the victims, apart from function= and build_id=.");
}

static void describe_shape(GStrvBuilder *notes, const struct profile_answer *answer)
{
	const struct shape *shape = &answer->shape;
	g_autofree char *marked = amount_text(answer->profile, answer->marked_value);

	if (shape->hides_kernel)
		add_note(notes,
			 "The kernel's frames are hidden, and their callers have their time.");
	if (shape->hides_runtime)
		add_note(notes,
			 "The runtime's frames are hidden, and their callers have their time.");
	if (shape->collapses_recursion)
		add_note(notes, "Recursion is collapsed.");
	if (shape->focus.name)
		add_note(notes, "It has only %s and what that calls.", shape->focus.name);
	if (shape->is_inverted && !shape->keeps_callers_first)
		add_note(notes, "It is inverted: each function is followed by its callers.");
	if (shape->zoom)
		add_note(notes, "It has only the stacks of the frame that the page was zoomed to.");
	if (shape->mark)
		add_note(notes, "The stacks that match %s have %s, %.1f%%.", shape->mark, marked,
			 100.0 * answer->marked_value / MAX(answer->profile->value, 1));
}

char **profile_answer_notes(const struct profile_answer *answer)
{
	const struct profile *profile = answer->profile;
	g_autoptr(GStrvBuilder) notes = g_strv_builder_new();

	if (answer->stall.labels)
		story_add_notes(notes, answer);
	else
		describe_profile(notes, "Profile", profile);
	if (g_strcmp0(profile->type.name, "blame") == 0)
		describe_blame(notes);
	if (answer->base) {
		describe_profile(notes, "Base", answer->base);
		add_note(notes, "The base is multiplied by %.4g to be of the same length.",
			 profile_answer_base_scale(answer));
	}
	describe_shape(notes, answer);
	if (answer->remark)
		add_note(notes, "%s", answer->remark);
	if (answer->without_tids)
		add_note(
			notes,
			"Too many threads: the label tid is left out. Add pid= or tid= to see it.");
	if (answer->coarsened)
		add_note(notes,
			 "Too many stacks: lines, addresses, threads and pids are left out.");
	if (selection_wanted(profile->options.selection, LABEL_REASON) && profile->type.is_periodic)
		add_note(notes, "Samples on the CPU have no reason: add type=offcpu.");
	else if (answer->filtered && !profile->samples.count && !answer->stall.labels)
		add_note(
			notes,
			"No sample passes the filters. Without them, group_by=cgroup or group_by=comm shows what there is.");
	return g_strv_builder_end(notes);
}
