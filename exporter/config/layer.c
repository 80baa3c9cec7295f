#include "exporter/config/layer.h"

#include <errno.h>

static void setting_free(void *data)
{
	struct setting *setting = data;

	g_strfreev((char **)g_array_free(setting->values, FALSE));
	g_free(setting->place);
	g_free(setting);
}

GHashTable *layer_new(void)
{
	return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, setting_free);
}

struct setting *layer_ensure(GHashTable *layer, const struct flag *flag, const char *place)
{
	struct setting *setting = g_hash_table_lookup(layer, flag->name);

	if (setting)
		return setting;

	setting = g_new0(struct setting, 1);
	setting->flag = flag;
	setting->place = g_strdup(place);
	setting->values = g_array_new(TRUE, FALSE, sizeof(char *));
	g_hash_table_insert(layer, g_strdup(flag->name), setting);
	return setting;
}

static int add_value(struct setting *setting, const char *value, struct error *err)
{
	const struct flag *flag = setting->flag;
	g_autofree char *normal = g_strdup(value);
	struct error cause;

	if (!flag->max_values && setting->values->len)
		return error_set(err, -EINVAL, "%s: given twice, and it is not repeatable",
				 setting->place);
	if (flag->max_values && setting->values->len == flag->max_values)
		return error_set(err, -E2BIG, "%s: more than the limit of %u values",
				 setting->place, flag->max_values);

	int r = flag_parse(flag, &normal, &setting->number, &cause);

	if (r < 0)
		return error_set(err, r, "%s: %s", setting->place, cause.message);
	g_array_append_val(setting->values, normal);
	normal = NULL;
	return 0;
}

int setting_add(struct setting *setting, const char *value, struct error *err)
{
	if (!setting->flag->comma_separated)
		return add_value(setting, value, err);

	g_auto(GStrv) parts = g_strsplit(value, ",", -1);
	int r = 0;

	for (char **part = parts; *part && r == 0; part++)
		if (*g_strstrip(*part))
			r = add_value(setting, *part, err);
	return r;
}

int layer_refuse_name(const struct layer_reader *reader, const char *place, const char *name,
		      const char *dashes, struct error *err)
{
	const struct flag *nearest = flag_nearest(reader->flags, name);
	const char *kind = *dashes ? "flag" : "key";

	if (!nearest)
		return error_set(err, -EINVAL, "%s: unknown %s; cpulens --help lists them all",
				 place, kind);
	return error_set(err, -EINVAL, "%s: unknown %s; did you mean %s%s?", place, kind, dashes,
			 nearest->name);
}
