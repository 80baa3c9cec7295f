#include "exporter/config/flags.h"

#include <errno.h>
#include <glib.h>
#include <string.h>

#include "exporter/base/nearest.h"
#include "exporter/base/units.h"

static bool names_a_collector(const char *name)
{
	return g_str_has_prefix(name, COLLECTOR_SWITCH_PREFIX) &&
	       !strchr(name + strlen(COLLECTOR_SWITCH_PREFIX), '.');
}

static const struct flag *find_exactly(const char *name)
{
	for (const struct flag *flag = flag_table; flag->name; flag++)
		if (strcmp(flag->name, name) == 0)
			return flag;
	return NULL;
}

const struct flag *flag_find(const char *name, bool used_as_switch)
{
	const struct flag *flag = find_exactly(name);

	if (!flag && used_as_switch && names_a_collector(name))
		return find_exactly(COLLECTOR_SWITCH);
	return flag;
}

static int switch_parse(const char *text, int64_t *ret)
{
	*ret = strcmp(text, "true") == 0;
	return *ret || strcmp(text, "false") == 0 ? 0 : -EINVAL;
}

static int count_parse(const char *text, int64_t *ret)
{
	return g_ascii_string_to_signed(text, 10, INT64_MIN, INT64_MAX, ret, NULL) ? 0 : -EINVAL;
}

static const struct {
	int (*parse)(const char *text, int64_t *ret);
	const char *expected;
} number_types[] = {
	[FLAG_SWITCH] = { switch_parse, "true or false" },
	[FLAG_COUNT] = { count_parse, "a whole number" },
	[FLAG_DURATION] = { duration_parse, "a duration such as 10s, 1h30m or 14d" },
	[FLAG_SIZE] = { size_parse, "a size such as 512MB or 1GB" },
};

static int parse_number(const struct flag *flag, const char *text, int64_t *ret, struct error *err)
{
	int (*parse)(const char *, int64_t *) = number_types[flag->type].parse;
	int r = parse(text, ret);
	int64_t limit;

	if (r == -ERANGE)
		return error_set(err, r, "%s is too large", text);
	if (r < 0)
		return error_set(err, r, "\"%s\" is not %s", text,
				 number_types[flag->type].expected);
	if (flag->min && parse(flag->min, &limit) == 0 && *ret < limit)
		return error_set(err, -ERANGE, "%s is below the minimum of %s", text, flag->min);
	if (flag->max && parse(flag->max, &limit) == 0 && *ret > limit)
		return error_set(err, -ERANGE, "%s is above the maximum of %s", text, flag->max);
	return 0;
}

int flag_parse(const struct flag *flag, char **value, int64_t *ret_number, struct error *err)
{
	*ret_number = 0;
	if (flag->type != FLAG_TEXT) {
		int r = parse_number(flag, *value, ret_number, err);

		if (r < 0)
			return r;
	}
	return flag->refine ? flag->refine(value, err) : 0;
}

char *flag_nearest(const char *name, const char *const *collectors)
{
	g_autoptr(GPtrArray) known = g_ptr_array_new_with_free_func(g_free);
	g_autofree char *tail = g_strconcat(".", name, NULL);
	size_t best_distance = MAX(strlen(name) / 4, 2) + 1;
	const char *best = NULL;

	for (; collectors && *collectors; collectors++)
		g_ptr_array_add(known, g_strconcat(COLLECTOR_SWITCH_PREFIX, *collectors, NULL));
	for (const struct flag *flag = flag_table; flag->name; flag++)
		if (strcmp(flag->name, COLLECTOR_SWITCH) != 0)
			g_ptr_array_add(known, g_strdup(flag->name));

	for (guint i = 0; i < known->len; i++) {
		const char *candidate = known->pdata[i];
		bool is_part =
			g_str_has_suffix(candidate, tail) || g_str_has_prefix(candidate, name);
		size_t distance = is_part ? 1 : edit_distance(name, candidate);

		if (distance < best_distance) {
			best_distance = distance;
			best = candidate;
		}
	}
	return g_strdup(best);
}
