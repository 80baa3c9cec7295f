/* Has a worker look for an interpreter, and for coroutines, in a file. */
#pragma once

#include "bpf/shared/interpreter.h"
#include "exporter/runtimes/coroutines.h"
#include "exporter/worker/method.h"

extern const struct worker_method interpreter_method;

/* Leaves `ret` alone on failure, which is -ENOTSUP for an interpreter that cannot be walked. */
int interpreter_request(struct worker *worker, const struct worker_file *file,
			struct interpreter *ret, struct coroutine_file *ret_coroutines,
			struct error *err);
