#include "exporter/config/flags.h"

#include <errno.h>
#include <string.h>

#include "exporter/base/nearest.h"
#include "exporter/base/units.h"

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

static const char *limits_fault(const struct flag *flag)
{
	const char *limits[] = { flag->min, flag->max };
	int64_t number;

	for (size_t i = 0; i < G_N_ELEMENTS(limits); i++) {
		if (!limits[i])
			continue;
		if (flag->type == FLAG_TEXT || flag->type == FLAG_SWITCH)
			return "only a number can have limits";
		if (number_types[flag->type].parse(limits[i], &number) < 0)
			return "a limit is not a value of its type";
	}
	return NULL;
}

static const char *flag_fault(const struct flag *flag)
{
	if (flag->type >= G_N_ELEMENTS(number_types))
		return "its type is unknown";
	if (!flag->help || !*flag->help || !g_utf8_validate(flag->help, -1, NULL))
		return "it needs a help text in UTF-8";
	if (flag->max_values && flag->type != FLAG_TEXT)
		return "only a text can be repeatable";
	if (!flag->default_value && flag->type != FLAG_TEXT && flag->type != FLAG_SWITCH)
		return "a number needs a default";
	return limits_fault(flag);
}

int flag_check(const struct flag *flag, struct error *err)
{
	const char *fault = flag_fault(flag);

	return fault ? error_set(err, -EINVAL, "%s", fault) : 0;
}

const struct flag *flag_find(const GPtrArray *flags, const char *name)
{
	for (guint i = 0; i < flags->len; i++) {
		const struct flag *flag = flags->pdata[i];

		if (strcmp(flag->name, name) == 0)
			return flag;
	}
	return NULL;
}

const struct flag *flag_nearest(const GPtrArray *flags, const char *name)
{
	g_autofree char *tail = g_strconcat(".", name, NULL);
	size_t best_distance = MAX(strlen(name) / 4, 2) + 1;
	const struct flag *best = NULL;

	for (guint i = 0; i < flags->len; i++) {
		const struct flag *flag = flags->pdata[i];
		bool is_part =
			g_str_has_suffix(flag->name, tail) || g_str_has_prefix(flag->name, name);
		size_t distance = is_part ? 1 : edit_distance(name, flag->name);

		if (distance < best_distance) {
			best_distance = distance;
			best = flag;
		}
	}
	return best;
}
