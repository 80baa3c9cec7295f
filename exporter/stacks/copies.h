/* Puts together the records of the samples that the probes left for the daemon to finish. */
#pragma once

#include "exporter/stacks/walk.h"

struct copy {
	struct origin origin;
	struct parts parts;
	struct walk *walk;
};

struct copies;

struct copies *copies_new(void);
void copies_free(struct copies *copies);

/*
 * Takes any RECORD_COPY_*. Returns true when it completes a copy, whose walk is then the caller's.
 */
bool copies_add(struct copies *copies, const struct record *record, struct copy *ret);
