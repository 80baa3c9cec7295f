/* Has a worker read what the unwinder needs of one file. */
#pragma once

#include "exporter/stacks/file_pins.h"

struct file_load {
	int result;    /* 0 or a negative errno */
	bool opened;   /* so a failure is the worker's, or the content's */
	GBytes *table; /* NULL on failure */
	struct interpreter interpreter;
	struct error unwalkable; /* why, if it holds an interpreter that cannot be walked */
};

/* On a job's thread. `ret` starts as zeros. */
void file_load(struct file_access *use, struct worker *worker, struct file_load *ret);
