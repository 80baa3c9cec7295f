/* The running collectors, and scrapes of them. */
#pragma once

#include "exporter/metrics/builtin.h"
#include "exporter/metrics/exemplars.h"
#include "exporter/metrics/exposition.h"
#include "exporter/metrics/runner.h"

struct registry;

/* `timeout_ns` limits every wait for a collector. `exemplars` must outlive the registry. */
struct registry *registry_new(int64_t timeout_ns, struct exemplars *exemplars);

/* These three come before the first scrape. */
void registry_attach(struct registry *registry, const struct metric_source *source, void *state);
/* Opens the enabled collectors of a catalog, one after another. */
void registry_open(struct registry *registry, const GArray *catalog,
		   const struct collector_host *host);
/* Begins the first window. Linked series are read at each end only `with_exemplars`. */
void registry_start(struct registry *registry, int64_t window_ns, bool with_exemplars);

/*
 * Closes the collectors, the last first, and frees the registry. Returns false if one is stuck, and
 * so may still use its host.
 */
bool registry_close(struct registry *registry);

struct scrape_request {
	enum exposition_format format;
	bool gzip;
	const char *const *collectors; /* ends with NULL; or NULL for all */
	int64_t patience_ns;	       /* shortens the registry's timeout */
};

/*
 * Safe from any thread. No collector can make it fail: it gives -ENOENT for a name that is not
 * running, and -EBUSY for too many scrapes at once.
 */
int registry_scrape(struct registry *registry, const struct scrape_request *request, GBytes **ret,
		    struct error *err);
