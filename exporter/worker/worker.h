/*
 * The daemon's side of a worker: a process without privileges, with capped memory and time, that
 * parses the files which profiled processes have mapped. It is started when it is needed and exits
 * when idle. If it dies, a new one takes over the call, which fails only at the third death or when
 * its time is up.
 *
 * One thread owns each worker, and its calls block. Nothing that the worker sends is trusted.
 * method.h describes the calls.
 */
#pragma once

#include <cpulens/collector.h>
#include <glib.h>

#include "exporter/base/cleanup.h"
#include "exporter/worker/meter.h"

/* A mapped file. Calls only borrow the descriptors. */
struct worker_file {
	uint64_t key;	  /* the same key always means the same content */
	int fd;		  /* a regular file; O_PATH will do */
	int root_fd;	  /* O_PATH: the root directory of a process that maps it, or -1 */
	const char *path; /* as that process saw it */
};

struct worker_options {
	const char *program;	/* is run with the one argument "worker" */
	unsigned call_limit_ms; /* 0 for 20 s */
	unsigned idle_limit_ms; /* 0 for 60 s */
	struct meter *meter;	/* or NULL */
};

struct worker;

struct worker *worker_new(const struct worker_options *options);
void worker_free(struct worker *worker);
DEFINE_AUTO(struct worker, worker_free)

/* From any thread: fails the call in progress, and all later ones, with -ECANCELED. */
void worker_cancel(struct worker *worker);

/* Has the process drop and unmap all that it keeps under these uint64_t keys. Never blocks. */
void worker_forget(struct worker *worker, const GArray *keys);

/* For a method that starts a process of its own. The eventfd is raised by worker_cancel(). */
const char *worker_program(const struct worker *worker);
int worker_cancel_fd(const struct worker *worker);
