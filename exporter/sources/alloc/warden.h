/*
 * The thread that watches what one request's probes cost, and removes them before that passes their
 * allowance. Meanwhile it follows their mappings. It touches no process, so nothing can hold it up.
 */
#pragma once

#include "exporter/sources/alloc/allowance.h"
#include "exporter/sources/alloc/regions.h"
#include "exporter/sources/alloc/uprobes.h"

struct warden_options {
	struct uprobes *uprobes; /* must outlive the warden, as must the rest */
	int overheads_fd;
	int changes_fd; /* or -1 */
	bool *ended;	/* the probes' flag */
	unsigned int percent;
	int64_t duration_ns;
};

struct warden;

/* Returns NULL, and sets errno, if it cannot read the changes. */
struct warden *warden_new(const struct warden_options *options);
/* Removes the probes, which can take seconds. */
void warden_free(struct warden *warden);

bool warden_has_stopped(struct warden *warden);

struct warden_report {
	int64_t end_ns; /* on the monotonic clock */
	bool has_stopped_early;
	int64_t overhead_ns, elapsed_ns;
	GTree *regions; /* borrowed */
	uint64_t n_lost_regions;
};

/* Tells the probes to take nothing more, and does not wait for them to go. */
struct warden_report warden_end(struct warden *warden);
