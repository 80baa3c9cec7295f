/* Thins and removes old blocks. The last block is left alone while `writing` is set. */
#pragma once

#include "exporter/sinks/store/alerts.h"
#include "exporter/sinks/store/directory.h"

struct retention {
	struct directory *directory;
	struct alerts *alerts;
	int64_t max_ns, max_bytes;
	bool writing;

	uint64_t last_reduced; /* the highest number of a block that has lost anything */
	unsigned int patience; /* rounds to wait after thinning has failed */
};

/* Thins and removes blocks by their age. */
int retention_expire(struct retention *retention, struct error *err);

/*
 * Thins and removes blocks until `bytes` more fit under the size cap. If they never could, it fails
 * with -EFBIG and removes nothing for their sake.
 */
int retention_make_room(struct retention *retention, int64_t bytes, struct error *err);
