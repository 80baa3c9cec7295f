#include "exporter/daemon/setup.h"

#include "exporter/base/nearest.h"
#include "exporter/cgroups/targets.h"
#include "exporter/daemon/builtin.h"
#include "exporter/daemon/flags.h"
#include "exporter/sinks/table.h"
#include "exporter/web/groups.h"
#include "exporter/web/settings.h"

/*
 * Unknown flags wait for the second parse, which knows them all. A misspelt --collector.plugin does
 * not, or the error could blame a flag of the plugin that was never loaded.
 */
static bool can_defer(const char *name, bool used_as_switch)
{
	return used_as_switch || edit_distance(name, "collector.plugin") > 2;
}

int setup_parse_flags(struct setup *setup, char *const *arguments, struct error *err)
{
	return daemon_flags_parse(arguments, can_defer, &setup->config, err);
}

int setup_load_collectors(struct setup *setup, struct error *err)
{
	g_autofree const struct collector **collectors = builtin_collectors();
	g_autofree const struct self_metrics **self_metrics = builtin_self_metrics();

	return catalog_load(setup->config, collectors, self_metrics, &setup->catalog, err);
}

static int check_web_flags(const struct config *config, struct error *err)
{
	int r = web_settings_check(config_text(config, "web.config.file"), err);

	/* The daemon itself only warns, since a directory service may start later than it does. */
	if (r == 0 && config_number(config, "config.check") &&
	    config_is_given(config, "web.allow-group"))
		r = groups_check(config_list(config, "web.allow-group"), err);
	return r;
}

int setup_complete(struct setup *setup, struct error *err)
{
	int r = check_web_flags(setup->config, err);

	for (const struct sink *const *sink = sink_table; *sink && r == 0; sink++)
		r = (*sink)->check ? (*sink)->check(setup->config, err) : 0;
	if (r < 0)
		return r;
	setup->host = host_new(setup->config);
	r = targets_check(setup->config, host_cgroup_mounts(setup->host), err);
	if (r < 0)
		return r;

	for (guint i = 0; i < setup->catalog->len; i++) {
		const struct catalog_entry *entry =
			&g_array_index(setup->catalog, struct catalog_entry, i);

		if (!entry->enabled || !entry->collector->check)
			continue;
		error_set(err, 0, "collector %s refuses its flags", entry->collector->name);
		r = entry->collector->check(setup->host, err);
		if (r < 0)
			return r;
	}
	return 0;
}

void setup_clear(struct setup *setup)
{
	host_free(setup->host);
	if (setup->catalog)
		g_array_unref(setup->catalog);
	config_free(setup->config);
}
