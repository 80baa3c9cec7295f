#include "exporter/daemon/reference.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "exporter/config/flags.h"
#include "exporter/daemon/builtin.h"
#include "exporter/daemon/serve.h"
#include "exporter/daemon/setup.h"
#include "exporter/metrics/family.h"

#define HELP_INDENT "      "
#define HELP_COLUMNS 74

/* Such as "--profile.window=DURATION". The caller frees it. */
static char *flag_usage(const struct flag *flag)
{
	const char *placeholders[] = {
		[FLAG_TEXT] = flag->placeholder, [FLAG_SWITCH] = NULL, [FLAG_COUNT] = "N",
		[FLAG_DURATION] = "DURATION",	 [FLAG_SIZE] = "SIZE",
	};
	const char *placeholder = placeholders[flag->type];

	return g_strconcat("--", flag->name, placeholder ? "=" : NULL, placeholder, NULL);
}

/* Its help and its limits. */
static GString *flag_meaning(const struct flag *flag)
{
	GString *text = g_string_new(flag->help);

	if (flag->min && flag->max)
		g_string_append_printf(text, " From %s to %s.", flag->min, flag->max);
	else if (flag->min)
		g_string_append_printf(text, " At least %s.", flag->min);
	if (flag->max_values)
		g_string_append_printf(text, " Repeatable, up to %u times.", flag->max_values);
	return text;
}

static void print_wrapped(const char *text)
{
	while (*text) {
		size_t length = strcspn(text, " ");

		while (text[length]) {
			size_t longer = length + 1 + strcspn(text + length + 1, " ");

			if (longer > HELP_COLUMNS)
				break;
			length = longer;
		}
		printf(HELP_INDENT "%.*s\n", (int)length, text);
		text += length + (text[length] == ' ');
	}
}

void reference_print_help(void)
{
	puts("\nFlags:");
	for (const struct flag *flag = flag_table; flag->name; flag++) {
		g_autofree char *usage = flag_usage(flag);
		g_autoptr(GString) meaning = flag_meaning(flag);

		if (flag->preset)
			g_string_append_printf(meaning, " Default: %s", flag->preset);
		printf("  %s\n", usage);
		print_wrapped(meaning->str);
	}

	puts("\nCollectors:");
	for (const struct collector *const *collector = builtin_collectors; *collector;
	     collector++) {
		printf("  %s\n", (*collector)->name);
		print_wrapped((*collector)->help);
	}
}

static void print_flags(void)
{
	puts("| Flag | Default | Meaning |\n|---|---|---|");
	for (const struct flag *flag = flag_table; flag->name; flag++) {
		g_autofree char *usage = flag_usage(flag);
		g_autofree char *preset =
			flag->preset ? g_strdup_printf("`%s`", flag->preset) : NULL;
		g_autoptr(GString) meaning = flag_meaning(flag);

		printf("| `%s` | %s | %s |\n", usage, preset ?: "", meaning->str);
	}
}

static void print_families(const struct metric_family *families)
{
	for (const struct metric_family *family = families; family->name; family++) {
		g_autofree char *labels = g_strjoinv("`, `", (char **)family->labels);
		g_autoptr(GString) help = g_string_new(family->help);
		const char *quote = *labels ? "`" : "";

		g_string_replace(help, "|", "\\|", 0);
		printf("| `%s` | %s%s | %s%s%s | %s |\n", family->name, family_type_name(family),
		       family->linked ? ", with exemplars" : "", quote, labels, quote, help->str);
	}
}

static void print_metrics(void)
{
	const char *heading = "| Family | Type | Labels | Meaning |\n|---|---|---|---|";

	for (const struct collector *const *collector = builtin_collectors; *collector;
	     collector++) {
		if (!(*collector)->families->name)
			continue;
		printf("### `%s`: %s\n\n%s\n", (*collector)->name, (*collector)->help, heading);
		print_families((*collector)->families);
		putchar('\n');
	}

	printf("### The daemon\n\n%s\n", heading);
	for (const struct self_metrics *const *own = builtin_self_metrics; *own; own++)
		print_families((*own)->families);
}

int reference_main(char **arguments)
{
	const char *topic = arguments[0] && !arguments[1] ? arguments[0] : "";

	if (strcmp(topic, "flags") == 0) {
		print_flags();
	} else if (strcmp(topic, "metrics") == 0) {
		print_metrics();
	} else if (strcmp(topic, "routes") == 0) {
		serve_print_routes();
	} else {
		fputs("usage: cpulens reference flags|metrics|routes\n", stderr);
		return EXIT_USAGE;
	}
	return EXIT_SUCCESS;
}
