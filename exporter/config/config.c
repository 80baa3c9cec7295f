#include "exporter/config/config.h"

#include <string.h>

#include "exporter/config/layer.h"
#include "exporter/web/groups.h"
#include "exporter/web/settings.h"

/* In the order of precedence. */
enum {
	LAYER_ARGUMENTS,
	LAYER_FILE,
	LAYER_DEFAULTS,
	LAYER_COUNT
};

struct config {
	GHashTable *layers[LAYER_COUNT];
};

static const struct setting *find(const struct config *config, const char *name)
{
	const struct setting *setting = NULL;

	for (int i = 0; i < LAYER_COUNT && !setting; i++)
		setting = g_hash_table_lookup(config->layers[i], name);
	return setting;
}

static int read_defaults(GHashTable *layer, struct error *err)
{
	for (const struct flag *flag = flag_table; flag->name; flag++) {
		struct setting *setting = layer_ensure(layer, flag->name, flag, flag->name);
		const char *unset = flag->type == FLAG_SWITCH ? "false" : "";

		if (!flag->preset && flag->max_values)
			continue;

		int r = setting_add(setting, flag->preset ?: unset, err);

		if (r < 0)
			return r;
	}
	return 0;
}

int config_load(char *const *arguments, struct config **ret, struct error *err)
{
	AUTO(config_free) struct config *config = g_new0(struct config, 1);

	for (int i = 0; i < LAYER_COUNT; i++)
		config->layers[i] = layer_new();

	int r = read_defaults(config->layers[LAYER_DEFAULTS], err);

	if (r < 0)
		return r;
	r = layer_read_arguments(config->layers[LAYER_ARGUMENTS], arguments, err);
	if (r < 0)
		return r;

	const char *path = config_text(config, "config.file");

	r = *path ? layer_read_json(config->layers[LAYER_FILE], path, err) : 0;
	if (r < 0)
		return r;
	r = web_settings_check(config_text(config, "web.config.file"), err);
	/* The daemon itself only warns, since a directory service may start later than it does. */
	if (r == 0 && config_number(config, "config.check") &&
	    config_is_given(config, "web.allow-group"))
		r = groups_check(config_list(config, "web.allow-group"), err);
	if (r < 0)
		return r;
	*ret = g_steal_pointer(&config);
	return 0;
}

void config_free(struct config *config)
{
	if (!config)
		return;
	for (int i = 0; i < LAYER_COUNT; i++)
		g_hash_table_unref(config->layers[i]);
	g_free(config);
}

const char *const *config_list(const struct config *config, const char *name)
{
	static const char *const none[] = { NULL };
	const struct setting *setting = find(config, name);

	return setting ? (const char *const *)setting->values->data : none;
}

const char *config_text(const struct config *config, const char *name)
{
	return config_list(config, name)[0];
}

int64_t config_number(const struct config *config, const char *name)
{
	const struct setting *setting = find(config, name);

	return setting ? setting->number : 0;
}

bool config_is_given(const struct config *config, const char *name)
{
	return find(config, name) != g_hash_table_lookup(config->layers[LAYER_DEFAULTS], name);
}

int config_check_collectors(const struct config *config, const char *const *collectors,
			    struct error *err)
{
	for (int i = 0; i < LAYER_DEFAULTS; i++) {
		GHashTableIter iter;
		void *key, *value;

		g_hash_table_iter_init(&iter, config->layers[i]);
		while (g_hash_table_iter_next(&iter, &key, &value)) {
			const struct setting *setting = value;
			const char *dashes = setting->number ? "--" : "--no-";
			const char *name = key;

			if (strcmp(setting->flag->name, COLLECTOR_SWITCH) == 0 &&
			    !g_strv_contains(collectors, name + strlen(COLLECTOR_SWITCH_PREFIX)))
				return layer_refuse_name(setting->place, name,
							 i == LAYER_FILE ? "" : dashes, collectors,
							 err);
		}
	}
	return 0;
}

bool config_collector_enabled(const struct config *config, const char *collector, bool by_default)
{
	g_autofree char *name = g_strconcat(COLLECTOR_SWITCH_PREFIX, collector, NULL);
	const struct setting *setting = find(config, name);

	return setting ? setting->number : by_default;
}
