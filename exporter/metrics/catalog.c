#include "exporter/metrics/catalog.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>

#include "exporter/base/clock.h"
#include "exporter/metrics/family.h"

#define PLUGIN_SYMBOL "cpulens_collector"
/* Loading BPF programs is slow on a busy host, and the first window must not begin without them. */
#define BUILTIN_OPEN_TIMEOUT_NS (600 * NS_PER_SECOND)

const struct flag collector_switch = {
	.name = COLLECTOR_FLAG_PREFIX "NAME",
	.type = FLAG_SWITCH,
	.help = "Turn a collector or a plugin on, or off with --no-collector.NAME. All are on by default.",
};

/* How much of `struct collector` a plugin of each ABI has. */
static const size_t descriptor_bytes[COLLECTOR_ABI + 1] = {
	[1] = offsetof(struct collector, flags),
	[2] = sizeof(struct collector),
};

struct loader {
	struct config *config;
	GArray *entries;
	GHashTable *metric_names;
};

static int declare_switch(struct config *config, const char *collector, struct error *err)
{
	g_autofree char *name = g_strconcat(COLLECTOR_FLAG_PREFIX, collector, NULL);
	struct flag flag = collector_switch;

	if (flag_find(config_flags(config), name))
		return error_set(err, -EEXIST, "the name %s is taken", collector);
	flag.name = name;
	return config_declare(config, &flag, err);
}

static int declare_flag(struct config *config, const char *collector,
			const struct collector_flag *own, struct error *err)
{
	g_autofree char *name = g_strconcat(COLLECTOR_FLAG_PREFIX, collector, ".", own->name, NULL);
	const struct flag flag = {
		.name = name,
		.type = own->type,
		.placeholder = own->placeholder,
		.default_value = own->default_value,
		.min = own->min,
		.max = own->max,
		.max_values = own->max_values,
		.help = own->help,
	};

	if (!*own->name || own->name[strspn(own->name, G_CSET_a_2_z G_CSET_DIGITS "-")])
		return error_set(
			err, -EINVAL,
			"--%s: a flag's name must be lower-case letters, digits and hyphens", name);
	return config_declare(config, &flag, err);
}

static int declare_flags(struct config *config, const struct collector *collector,
			 struct error *err)
{
	int r = declare_switch(config, collector->name, err);

	for (int i = 0; r == 0 && collector->flags && collector->flags[i].name; i++) {
		if (i == COLLECTOR_MAX_FLAGS)
			return error_set(err, -E2BIG, "it has more than the limit of %d flags",
					 COLLECTOR_MAX_FLAGS);
		r = declare_flag(config, collector->name, &collector->flags[i], err);
	}
	return r;
}

static int add(struct loader *loader, const struct collector *descriptor, bool plugin,
	       struct error *err)
{
	if (descriptor->abi < 1 || descriptor->abi > COLLECTOR_ABI)
		return error_set(
			err, -EINVAL,
			"it has ABI %u, and this cpulens loads 1 to %d: rebuild it against this version's collector.h",
			descriptor->abi, COLLECTOR_ABI);

	/* Everything else reads this copy, in which the fields of later ABIs are zero. */
	struct collector *collector = g_new0(struct collector, 1);
	struct catalog_entry entry = { .collector = collector, .plugin = plugin };

	memcpy(collector, descriptor, descriptor_bytes[descriptor->abi]);
	g_array_append_val(loader->entries, entry);

	if (!collector->name || !family_is_identifier(collector->name))
		return error_set(err, -EINVAL, "its name must be letters, digits and underscores");
	if (!collector->families || !collector->collect)
		return error_set(err, -EINVAL, "it needs `families` and `collect`");
	return declare_flags(loader->config, collector, err) ?:
		       family_claim_all(collector->families, loader->metric_names, err);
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
	return 0;
}

static void apply_flags(struct catalog_entry *entry, const struct config *config)
{
	g_autofree char *name = g_strconcat(COLLECTOR_FLAG_PREFIX, entry->collector->name, NULL);
	bool by_default = entry->plugin || !config_number(config, "collector.disable-defaults");

	entry->enabled = config_is_given(config, name) ? config_number(config, name) : by_default;
	entry->open_timeout_ns = entry->plugin ? config_number(config, "collector.timeout") :
						 BUILTIN_OPEN_TIMEOUT_NS;
}

static void entry_clear(void *entry)
{
	g_free((void *)((struct catalog_entry *)entry)->collector);
}

int catalog_load(struct config *config, const struct collector *const *builtin,
		 const struct self_metrics *const *self_metrics, GArray **ret, struct error *err)
{
	g_autoptr(GArray) entries = g_array_new(FALSE, FALSE, sizeof(struct catalog_entry));
	g_autoptr(GHashTable) taken = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

	g_array_set_clear_func(entries, entry_clear);

	int r = add_all(&(struct loader){ config, entries, taken }, builtin, self_metrics, err) ?:
			config_parse(config, NULL, err);

	if (r < 0)
		return r;
	for (guint i = 0; i < entries->len; i++)
		apply_flags(&g_array_index(entries, struct catalog_entry, i), config);
	*ret = g_steal_pointer(&entries);
	return 0;
}
