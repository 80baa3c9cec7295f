/* Asks a worker for what the unwinder needs from one file. */
#pragma once

#include "bpf/shared/interpreter.h"
#include "exporter/runtimes/coroutines.h"
#include "exporter/worker/worker.h"

struct file_load {
	int result;    /* 0 or a negative errno */
	bool opened;   /* if so, a failure lies with the worker or the file's content */
	GBytes *table; /* NULL on failure */
	struct interpreter interpreter;
	struct error unwalkable; /* why, if it holds an interpreter that cannot be walked */
	struct coroutine_file coroutines;
};

/* Runs on a job's thread, once the file is open. It fills `ret`, but for `opened`. */
typedef void file_loader(const struct worker_file *file, struct worker *worker,
			 struct file_load *ret);

file_loader file_load;
