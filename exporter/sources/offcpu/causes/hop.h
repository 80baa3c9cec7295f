/* One thread of a chain: what it did while the thread before it waited, and what it waited for. */
#pragma once

#include "exporter/sources/offcpu/causes/inquiry.h"

/* A wait, and the part of it that the next cause has to explain. */
struct link {
	struct spell spell;
	const struct origin *waiter;
	enum wait_reason reason;
	struct stretch stretch;
};

/* What one thread did in one stretch. */
struct hop {
	const struct thread_past *past;
	struct stretch stretch;
	unsigned int n_spells;
	struct spell spells[PAST_SPELLS + 1];
	uint64_t times_ns[PAST_SPELLS + 1]; /* each spell's part of the stretch */
	uint64_t total_ns;		    /* the stretch, without what is beside the point */
	uint64_t waited_ns, ran_ns;
	GArray *ticks; /* from samples_new() */
};

/* A group of a hop's spells that one ender ended. */
struct lead {
	const struct spell *spell; /* the longest of them, or NULL */
	unsigned int members;	   /* a bit for each */
	struct stretch stretch;	   /* its weight is their time */
};

/* The caller has set `past` and its spells, and an empty `ticks`. This fills in the rest. */
void hop_measure(struct hop *hop, const struct inquiry *inquiry, const struct link *link);

/* The waits that took most of the hop's time, and whose ender is to blame for them, if any did. */
struct lead hop_find_lead(const struct hop *hop, const struct link *link);
/* Without a lead, the waits that the hop's labels describe; or none, if it mostly ran. */
struct lead hop_find_main_wait(const struct hop *hop);

/* All that it did, scaled to its weight, less the part of its lead that later causes account for.
 */
GArray *hop_samples(const struct inquiry *inquiry, const struct hop *hop, const struct lead *lead,
		    uint64_t passed_on_ns);
