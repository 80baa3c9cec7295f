/* What an operator writes. */
#include <errno.h>
#include <inttypes.h>

#include "exporter/base/clock.h"
#include "exporter/base/units.h"
#include "exporter/config/layer.h"
#include "exporter/daemon/setup.h"
#include "exporter/sources/offcpu/verdicts/rules.h"
#include "exporter/sources/pmu/events.h"
#include "exporter/web/listen.h"
#include "tests/fuzz/fuzz.h"

/* A text is well formed just if it fits `grammar`, and its value reads back in the least unit. */
static void check_quantity(const char *text, int (*parse)(const char *, int64_t *),
			   const char *grammar, const char *unit, int64_t per_unit)
{
	bool fits = g_str_is_ascii(text) && g_regex_match_simple(grammar, text, 0, 0);
	int64_t value, again;
	int r = parse(text, &value);

	g_assert_true(r == -ERANGE || (r == 0) == fits);
	if (r < 0)
		return;

	g_autofree char *plain = g_strdup_printf("%" PRId64 "%s", value / per_unit, unit);

	g_assert_true(value >= 0 && parse(plain, &again) == 0 && again == value);
}

FUZZ(units)
{
	check_quantity(input.text, duration_parse,
		       "^(0|(?=.)(\\d+y)?(\\d+w)?(\\d+d)?(\\d+h)?(\\d+m)?(\\d+s)?(\\d+ms)?)\\z",
		       "ms", NS_PER_MS);
	check_quantity(input.text, size_parse, "^(0|\\d+(\\.\\d+)?([KMGTP]i?)?B)\\z", "B", 1);
}

FUZZ(listen_address)
{
	struct listen_address address, again;
	struct error err = {};

	if (refused(listen_address_parse(input.text, &address, &err), &err))
		return;

	g_autofree char *text =
		g_strdup_printf(*address.host ? "[%s]:%s" : "%s:%s", address.host, address.port);

	g_assert_nonnull(strstr(input.text, address.host));
	g_assert_true(g_ascii_string_to_unsigned(address.port, 10, 1, UINT16_MAX, NULL, NULL));
	g_assert_cmpint(listen_address_parse(text, &again, &err), ==, 0);
	g_assert_true(g_str_equal(again.host, address.host) &&
		      g_str_equal(again.port, address.port));
}

/* Each value that was kept is in its normal form, which reading it again does not change. */
static void check_setting(G_GNUC_UNUSED void *name, void *data, G_GNUC_UNUSED void *context)
{
	const struct setting *setting = data;

	g_assert_cmpuint(setting->values->len, <=, MAX(setting->flag->max_values, 1));
	for (char **value = (char **)setting->values->data; *value; value++) {
		g_autofree char *again = g_strdup(*value);
		struct error err;
		int64_t number;

		g_assert_cmpint(flag_parse(setting->flag, &again, &number, &err), ==, 0);
		g_assert_cmpstr(again, ==, *value);
		g_assert_cmpint(number, ==, setting->number);
	}
}

static struct layer_reader reader_for(GHashTable *layer)
{
	static struct setup setup;
	struct error err;

	if (!setup.config) {
		g_assert_cmpint(setup_parse_flags(&setup, (char *[]){ NULL }, &err), ==, 0);
		g_assert_cmpint(setup_load_collectors(&setup, &err), ==, 0);
	}
	return (struct layer_reader){ .layer = layer, .flags = config_flags(setup.config) };
}

/* One argument to a line. */
FUZZ(flags)
{
	g_auto(GStrv) arguments = g_strsplit(input.text, "\n", -1);
	g_autoptr(GHashTable) layer = layer_new();
	struct layer_reader reader = reader_for(layer);
	struct error err = {};

	if (!refused(layer_read_arguments(&reader, arguments, &err), &err))
		g_hash_table_foreach(layer, check_setting, NULL);
}

FUZZ(config_file)
{
	const char *path = "config.json";
	g_autoptr(GString) text = g_string_new_len((const char *)input.bytes, input.size);
	g_autoptr(GHashTable) layer = layer_new();
	struct layer_reader reader = reader_for(layer);
	struct error err = {};

	if (refused(layer_read_json(&reader, path, text->str, text->len, &err), &err))
		g_assert_true(g_str_has_prefix(err.message, path));
	else
		g_hash_table_foreach(layer, check_setting, NULL);
}

/* The same list with each group in braces must give the same events. */
FUZZ(events)
{
	g_autofree struct pmu_events *events = g_new0(struct pmu_events, 2);
	g_autoptr(GString) list = g_string_new(NULL);
	struct error err = {};

	if (refused(pmu_events_parse(input.text, events, &err), &err))
		return;
	for (unsigned int i = 0; i < events->count; i++) {
		bool joins = i > 0 && events->items[i].group == events->items[i - 1].group;

		g_string_append_printf(list, "%s%s", joins ? "," : "},{", events->items[i].name);
	}
	g_string_append_c(list, '}');
	g_assert_cmpint(pmu_events_parse(list->str + strlen("},"), &events[1], &err), ==, 0);
	g_assert_cmpmem(&events[0], sizeof(*events), &events[1], sizeof(*events));
}

/* A lock's pattern is refused, or else it matches a function of that very name. */
FUZZ(wait_frames)
{
	struct user_frames frames = { .lock = (const char *[]){ input.text, NULL } };
	AUTO(rules_free) struct rules *rules = NULL;
	struct error err;

	if (!g_utf8_validate(input.text, -1, NULL) ||
	    refused(rules_new(&frames, &rules, &err), &err) || strpbrk(input.text, "=("))
		return;

	struct frame_line line = { .function = g_strstrip(input.text), .file = "" };
	struct frame *frame = frame_new(FRAME_KIND_NATIVE, "", "", 0, &line, 1);
	AUTO(stack_unref) struct stack *stack = stack_new(&frame, 1);

	if (g_str_equal(frame->lines[0].function, line.function))
		g_assert_cmpint(rules_match(rules, stack).rule->role, ==, ROLE_LOCK);
}
