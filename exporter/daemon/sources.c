#include "exporter/daemon/sources.h"

struct source_set *daemon_sources_new(const struct setup *setup)
{
	struct source_set *sources = source_set_new(source_table, setup->host);

	for (guint i = 0; i < setup->catalog->len; i++) {
		struct catalog_entry *entry =
			&g_array_index(setup->catalog, struct catalog_entry, i);
		struct source_context *context = source_set_find(sources, entry->collector->name);

		if (context)
			entry->opener = (struct collector_opener){ source_open, context };
	}
	return sources;
}
