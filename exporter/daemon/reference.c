#include "exporter/daemon/reference.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "exporter/daemon/builtin.h"
#include "exporter/daemon/flags.h"
#include "exporter/daemon/serve.h"
#include "exporter/metrics/family.h"

#define HELP_INDENT "      "
#define HELP_COLUMNS 74
/* This collector's flags are listed first. The others follow in the order in which they open. */
#define FIRST_COLLECTOR "pmu"

/* Such as "--profile.window=DURATION". The caller frees it. */
static char *flag_usage(const struct flag *flag)
{
	const char *placeholders[] = {
		[FLAG_TEXT] = flag->placeholder ?: "TEXT",
		[FLAG_SWITCH] = NULL,
		[FLAG_COUNT] = "N",
		[FLAG_DURATION] = "DURATION",
		[FLAG_SIZE] = "SIZE",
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
	else if (flag->max)
		g_string_append_printf(text, " At most %s.", flag->max);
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

static void print_flag_help(const struct flag *flag)
{
	g_autofree char *usage = flag_usage(flag);
	g_autoptr(GString) meaning = flag_meaning(flag);

	if (flag->default_value)
		g_string_append_printf(meaning, " Default: %s", flag->default_value);
	printf("  %s\n", usage);
	print_wrapped(meaning->str);
}

static void print_flag_row(const struct flag *flag)
{
	g_autofree char *usage = flag_usage(flag);
	g_autofree char *value =
		flag->default_value ? g_strdup_printf("`%s`", flag->default_value) : NULL;
	g_autoptr(GString) meaning = flag_meaning(flag);

	printf("| `%s` | %s | %s |\n", usage, value ?: "", meaning->str);
}

typedef void flag_printer(const struct flag *flag);

static void print_flags_of(const struct config *config, const char *collector, flag_printer *print)
{
	g_autofree char *prefix = g_strconcat(COLLECTOR_FLAG_PREFIX, collector, ".", NULL);
	const GPtrArray *flags = config_flags(config);

	for (guint i = 0; i < flags->len; i++)
		if (g_str_has_prefix(((const struct flag *)flags->pdata[i])->name, prefix))
			print(flags->pdata[i]);
}

static void print_collectors_flags(const struct setup *setup, flag_printer *print)
{
	print_flags_of(setup->config, FIRST_COLLECTOR, print);
	for (guint i = 0; i < setup->catalog->len; i++) {
		const char *name =
			g_array_index(setup->catalog, struct catalog_entry, i).collector->name;

		if (strcmp(name, FIRST_COLLECTOR) != 0)
			print_flags_of(setup->config, name, print);
	}
}

/* The collectors' switches go before the daemon's --collector flags, and their own flags after. */
static void print_flags(const struct setup *setup, flag_printer *print)
{
	bool was_inside = false;

	for (const struct flag *flag = daemon_flags; flag->name; flag++) {
		bool inside = g_str_has_prefix(flag->name, COLLECTOR_FLAG_PREFIX);

		if (inside && !was_inside)
			print(&collector_switch);
		if (was_inside && !inside)
			print_collectors_flags(setup, print);
		print(flag);
		was_inside = inside;
	}
}

void reference_print_help(const struct setup *setup)
{
	puts("\nFlags:");
	print_flags(setup, print_flag_help);

	puts("\nCollectors:");
	for (guint i = 0; i < setup->catalog->len; i++) {
		const struct collector *collector =
			g_array_index(setup->catalog, struct catalog_entry, i).collector;

		printf("  %s\n", collector->name);
		print_wrapped(collector->help ?: "");
	}
}

static int print_flag_table(void)
{
	__attribute__((cleanup(setup_clear))) struct setup setup = { 0 };
	struct error err;

	if (setup_parse_flags(&setup, (char *[]){ NULL }, &err) < 0 ||
	    setup_load_collectors(&setup, &err) < 0) {
		fprintf(stderr, "cpulens: %s\n", err.message);
		return EXIT_FAILURE;
	}
	puts("| Flag | Default | Meaning |\n|---|---|---|");
	print_flags(&setup, print_flag_row);
	return EXIT_SUCCESS;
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
	g_autofree const struct collector **collectors = builtin_collectors();
	g_autofree const struct self_metrics **self_metrics = builtin_self_metrics();

	for (const struct collector *const *collector = collectors; *collector; collector++) {
		if (!(*collector)->families->name)
			continue;
		printf("### `%s`: %s\n\n%s\n", (*collector)->name, (*collector)->help, heading);
		print_families((*collector)->families);
		putchar('\n');
	}

	printf("### The daemon\n\n%s\n", heading);
	for (const struct self_metrics *const *own = self_metrics; *own; own++)
		print_families((*own)->families);
}

int reference_main(char **arguments)
{
	const char *topic = arguments[0] && !arguments[1] ? arguments[0] : "";

	if (strcmp(topic, "flags") == 0)
		return print_flag_table();
	if (strcmp(topic, "metrics") == 0) {
		print_metrics();
	} else if (strcmp(topic, "routes") == 0) {
		serve_print_routes();
	} else {
		fputs("usage: cpulens reference flags|metrics|routes\n", stderr);
		return EXIT_USAGE;
	}
	return EXIT_SUCCESS;
}
