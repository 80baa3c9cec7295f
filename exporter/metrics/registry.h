/* The running collectors, and scrapes of them. */
#pragma once

#include "exporter/metrics/runner.h"
#include "exporter/metrics/self.h"

struct registry;

/* `timeout_ns` limits every wait for a collector. */
struct registry *registry_new(int64_t timeout_ns);

/* These three come before the first scrape. */
void registry_attach(struct registry *registry, const struct self_metrics *metrics, void *state);
/* Opens the enabled collectors of a catalog, one after another. */
void registry_open(struct registry *registry, const GArray *catalog,
		   const struct collector_host *host);
/* Begins the first window. */
void registry_start(struct registry *registry, const struct window_schedule *schedule);

/*
 * Closes the collectors, in reverse order, and frees the registry. Returns false if one is stuck,
 * and so may still use its host.
 */
bool registry_close(struct registry *registry);

struct scrape_request {
	const char *const *collectors; /* ends with NULL; or NULL for all */
	int64_t timeout_ns;	       /* applies if it is shorter than the registry's */

	/* Gets the snapshots. Only a few scrapes run it at once, which bounds their memory. */
	void (*write)(void *context, const GPtrArray *snapshots);
	void *context;
};

/*
 * Safe from any thread. No collector can make it fail: it gives -ENOENT for a name that is not
 * running, and -EBUSY for too many scrapes at once.
 */
int registry_scrape(struct registry *registry, const struct scrape_request *request,
		    struct error *err);
