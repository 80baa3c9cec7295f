/* Lists the events that this host can count, by asking the kernel to open each. */
#include "exporter/sources/pmu/listing.h"

#include <glib.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

#include "exporter/sources/pmu/libpfm.h"
#include "exporter/sources/pmu/status.h"
#include "exporter/sources/pmu/topology.h"

struct listing {
	unsigned int cpu;
	uint32_t pmu_type;
	GHashTable *seen; /* the names printed, and the kernel's codes for its generic events */
	unsigned int n_hardware;
	bool denied;
};

/* Whether no other spelling of it has been printed. */
static bool is_new(struct listing *listing, const struct pmu_event *event)
{
	if (event->attr.type == PERF_TYPE_RAW || event->attr.type >= PERF_TYPE_MAX)
		return g_hash_table_add(listing->seen, g_strdup(event->name));
	return g_hash_table_add(listing->seen,
				g_strdup_printf("%u/%llu", event->attr.type, event->attr.config));
}

static void try_event(struct listing *listing, const char *name, const char *description)
{
	struct pmu_events events;
	struct error ignored;

	/* Opening a tracepoint patches the kernel's code, and there are thousands. */
	if (pmu_events_parse(name, &events, &ignored) < 0 ||
	    events.items[0].attr.type == PERF_TYPE_TRACEPOINT || !is_new(listing, events.items))
		return;

	struct pmu_group *group = pmu_group_new(&events, 0);

	pmu_group_open(group, listing->cpu, listing->pmu_type);
	listing->denied |= pmu_error_is_denial(group->counters[0].error);
	if (!group->counters[0].error) {
		printf("%-40s %-8s%s%s\n", name, group->needs_pmu ? "hardware" : "software",
		       *description ? "  " : "", description);
		listing->n_hardware += group->needs_pmu;
	}
	pmu_group_free(group);
}

/* libpfm4 has several names for the kernel's own events. These are the ones that perf uses. */
static void try_usual_names(struct listing *listing)
{
	static const char *const names[] = {
		"cycles",
		"instructions",
		"branches",
		"branch-misses",
		"cache-references",
		"cache-misses",
		"ref-cycles",
		"bus-cycles",
		"stalled-cycles-frontend",
		"stalled-cycles-backend",
		"cpu-clock",
		"task-clock",
		"page-faults",
		"minor-faults",
		"major-faults",
		"context-switches",
		"cpu-migrations",
		"cgroup-switches",
	};

	for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
		try_event(listing, names[i], "");
}

static void try_known_event(const pfm_event_info_t *event, void *listing)
{
	try_event(listing, event->name, event->desc ?: "");
	for (int i = 0; i < event->nattrs; i++) {
		pfm_event_attr_info_t mask = { .size = sizeof(mask) };

		if (PFM(pfm_get_event_attr_info)(event->idx, i, PFM_OS_PERF_EVENT, &mask) !=
			    PFM_SUCCESS ||
		    mask.type != PFM_ATTR_UMASK)
			continue;

		g_autofree char *name = g_strconcat(event->name, ":", mask.name, NULL);

		try_event(listing, name, mask.desc ?: "");
	}
}

int pmu_print_events(void)
{
	g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	int cpu = sched_getcpu();
	struct listing listing = { .cpu = MAX(cpu, 0), .seen = seen };
	struct error err;

	if (libpfm_load(&err) < 0) {
		fprintf(stderr, "cpulens: %s\n", err.message);
		return EXIT_FAILURE;
	}
	listing.pmu_type = topology_hybrid_pmu("/sys", listing.cpu);
	try_usual_names(&listing);
	if (listing.denied) {
		fputs("cpulens: cannot open events: " PMU_DENIAL_REMEDY "\n", stderr);
		return EXIT_FAILURE;
	}
	pmu_known_events(try_known_event, &listing);
	if (!listing.n_hardware)
		fputs("cpulens: this host has no PMU, so it counts software events only\n", stderr);
	return EXIT_SUCCESS;
}
