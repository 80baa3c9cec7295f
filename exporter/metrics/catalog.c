#include "exporter/metrics/catalog.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>

#include "exporter/base/clock.h"
#include "exporter/config/flags.h"
#include "exporter/metrics/family.h"

#define PLUGIN_SYMBOL "cpulens_collector"
/* Loading BPF programs is slow on a busy host, and the first window must not begin without them. */
#define BUILTIN_OPEN_TIMEOUT_NS (600 * NS_PER_SECOND)

struct loader {
	const struct config *config;
	GArray *entries;
	GArray *names; /* of the collectors; ends with NULL */
	GHashTable *metric_names;
};

static int check_descriptor(struct loader *loader, const struct collector *collector,
			    struct error *err)
{
	if (collector->abi < 1 || collector->abi > COLLECTOR_ABI)
		return error_set(
			err, -EINVAL,
			"it has ABI %u, and this cpulens loads 1 to %d: rebuild it against this version's collector.h",
			collector->abi, COLLECTOR_ABI);
	if (!collector->name || !family_is_identifier(collector->name))
		return error_set(err, -EINVAL, "its name must be letters, digits and underscores");

	g_autofree char *flag = g_strconcat(COLLECTOR_SWITCH_PREFIX, collector->name, NULL);

	if (flag_find(flag, false) ||
	    g_strv_contains((const char *const *)loader->names->data, collector->name))
		return error_set(err, -EEXIST, "the name %s is taken", collector->name);
	if (!collector->families || !collector->collect)
		return error_set(err, -EINVAL, "it needs `families` and `collect`");
	return family_claim_all(collector->families, loader->metric_names, err);
}

static int add(struct loader *loader, const struct collector *collector, bool plugin,
	       struct error *err)
{
	bool by_default = plugin || !config_number(loader->config, "collector.disable-defaults");
	struct catalog_entry entry = {
		.collector = collector,
		.open_timeout_ns = plugin ? config_number(loader->config, "collector.timeout") :
					    BUILTIN_OPEN_TIMEOUT_NS,
	};
	int r = check_descriptor(loader, collector, err);

	if (r < 0)
		return r;
	entry.enabled = config_collector_enabled(loader->config, collector->name, by_default);
	g_array_append_val(loader->entries, entry);
	g_array_append_val(loader->names, collector->name);
	return 0;
}

static int add_plugin(struct loader *loader, const char *path, struct error *err)
{
	/* dlopen() would search the library path for a bare name. */
	g_autofree char *file = g_strconcat(strchr(path, '/') ? "" : "./", path, NULL);
	void *library = dlopen(file, RTLD_NOW | RTLD_LOCAL);

	if (!library)
		return error_set(err, -ENOEXEC, "%s", dlerror());

	const struct collector *collector = dlsym(library, PLUGIN_SYMBOL);

	if (!collector)
		return error_set(err, -ENOEXEC, "it does not define " PLUGIN_SYMBOL);
	return add(loader, collector, true, err);
}

static int add_all(struct loader *loader, const struct collector *const *builtin,
		   const struct self_metrics *const *self_metrics, struct error *err)
{
	struct error cause;
	int r = 0;

	for (; *self_metrics && r == 0; self_metrics++)
		r = family_claim_all((*self_metrics)->families, loader->metric_names, err);
	for (; *builtin && r == 0; builtin++)
		r = add(loader, *builtin, false, err);
	if (r < 0)
		return r;

	for (const char *const *path = config_list(loader->config, "collector.plugin"); *path;
	     path++) {
		r = add_plugin(loader, *path, &cause);
		if (r < 0)
			return error_set(err, r, "cannot load the plugin %s: %s", *path,
					 cause.message);
	}
	return config_check_collectors(loader->config, (const char *const *)loader->names->data,
				       err);
}

int catalog_load(const struct config *config, const struct collector *const *builtin,
		 const struct self_metrics *const *self_metrics, GArray **ret, struct error *err)
{
	g_autoptr(GArray) entries = g_array_new(FALSE, FALSE, sizeof(struct catalog_entry));
	g_autoptr(GArray) names = g_array_new(TRUE, FALSE, sizeof(char *));
	g_autoptr(GHashTable) taken = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	int r = add_all(&(struct loader){ config, entries, names, taken }, builtin, self_metrics,
			err);

	if (r < 0)
		return r;
	*ret = g_steal_pointer(&entries);
	return 0;
}
