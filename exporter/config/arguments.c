/* The command line: --flag=value, --flag value, --switch and --no-switch. */
#include "exporter/config/layer.h"

#include <errno.h>
#include <string.h>

static bool is_flag(const char *argument)
{
	return argument[0] == '-' && !g_ascii_isdigit(argument[1]);
}

static bool is_boolean(const char *value)
{
	return strcmp(value, "true") == 0 || strcmp(value, "false") == 0;
}

/* Returns how many arguments it used. */
static int read_flag(const struct layer_reader *reader, char *const *arguments, struct error *err)
{
	const char *argument = strcmp(arguments[0], "-h") == 0 ? "--help" : arguments[0];
	const char *equals = strchr(argument, '=');
	g_autofree char *place = g_strndup(argument, strcspn(argument, "="));
	bool negated = g_str_has_prefix(place, "--no-");
	const char *name = place + (negated ? strlen("--no-") : strspn(place, "-"));
	bool value_follows = !equals && arguments[1] && !is_flag(arguments[1]);
	const char *value = equals ? equals + 1 : value_follows ? arguments[1] : NULL;
	const struct flag *flag = flag_find(reader->flags, name);

	if (argument[0] != '-')
		return error_set(err, -EINVAL, "%s: not a flag; cpulens --help lists them all",
				 argument);
	if (!flag && reader->skip && reader->skip(name, !value || is_boolean(value)))
		return 1 + value_follows;
	if (!flag || !g_str_has_prefix(place, "--"))
		return layer_refuse_name(reader, place, name, negated ? "--no-" : "--", err);

	if (negated && flag->type != FLAG_SWITCH)
		return error_set(err, -EINVAL, "%s: --%s is not a switch", place, name);
	if (negated && value)
		return error_set(err, -EINVAL, "%s: takes no value, and got \"%s\"", place, value);
	if (!value && flag->type != FLAG_SWITCH)
		return error_set(err, -EINVAL, "%s: needs a value", place);
	if (!value)
		value = negated ? "false" : "true";

	int r = setting_add(layer_ensure(reader->layer, flag, place), value, err);

	return r < 0 ? r : 1 + value_follows;
}

int layer_read_arguments(const struct layer_reader *reader, char *const *arguments,
			 struct error *err)
{
	while (*arguments) {
		int used = read_flag(reader, arguments, err);

		if (used < 0)
			return used;
		arguments += used;
	}
	return 0;
}
