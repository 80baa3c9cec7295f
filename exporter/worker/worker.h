/*
 * The daemon's side of a worker: a process without privileges, with capped memory and time, that
 * parses the files which profiled processes have mapped. It is started when it is needed and exits
 * when idle. If it dies, a new one takes over the call, which fails only at the third death or when
 * its time is up.
 *
 * One thread owns each worker, and its calls block. Nothing that the worker sends is trusted.
 */
#pragma once

#include <cpulens/collector.h>

#include "bpf/shared/interpreter.h"
#include "exporter/model/stack.h"
#include "exporter/worker/meter.h"

/* A mapped file. Calls only borrow the descriptors. */
struct worker_file {
	uint64_t key;	  /* the same key always means the same content */
	int fd;		  /* a regular file; O_PATH will do */
	int root_fd;	  /* O_PATH: the root directory of a process that maps it, or -1 */
	const char *path; /* as that process saw it */
};

struct worker_options {
	const char *program;	     /* is run with the one argument "worker" */
	const char *debug_directory; /* the host's separate debug files, such as /usr/lib/debug */
	const char *debuginfod_urls; /* separated by spaces, or "" */
	unsigned call_limit_ms;	     /* 0 for 20 s */
	unsigned idle_limit_ms;	     /* 0 for 60 s */
	struct meter *meter;	     /* or NULL */
};

struct worker;

struct worker *worker_new(const struct worker_options *options);
void worker_free(struct worker *worker);
DEFINE_AUTO(struct worker, worker_free)

/* From any thread: fails the call in progress, and all later ones, with -ECANCELED. */
void worker_cancel(struct worker *worker);

/* Has the process drop and unmap all that it keeps under these uint64_t keys. Never blocks. */
void worker_forget(struct worker *worker, const GArray *keys);

/* Returns the file's unwind table (bpf/unwind/unwind_table.h), already checked to be well formed.
 */
int worker_unwind_table(struct worker *worker, const struct worker_file *file, GBytes **ret,
			struct error *err);

/*
 * Names the instructions at `offsets` in the file, and on success fills `ret_frames` with a
 * reference for each. A frame's mapping is the file's path. One that has no symbol is named
 * `file+0xoffset` by the start of its function, or by its own offset if that is unknown.
 */
int worker_name_frames(struct worker *worker, const struct worker_file *file,
		       const uint64_t *offsets, size_t n_offsets, struct frame **ret_frames,
		       struct error *err);

/*
 * Gives each address that is a key of `frames` the name that a perf map or jitdump has for it now.
 * Here the file's key stands for its process, and what the file has gained is read at each call.
 */
int worker_name_jit_code(struct worker *worker, const struct worker_file *file, bool process_gone,
			 GHashTable *frames, struct error *err);

/* Leaves `ret` alone on failure, which is -ENOTSUP for an interpreter that cannot be walked. */
int worker_find_interpreter(struct worker *worker, const struct worker_file *file,
			    struct interpreter *ret, struct error *err);

/* Where a function lies in its file. */
struct function_extent {
	uint64_t offset; /* 0 if the file does not define it */
	uint64_t size_bytes;
};

/* Fills `ret` with an element for each of `symbols`, which end with NULL. */
int worker_find_functions(struct worker *worker, const struct worker_file *file,
			  const char *const *symbols, struct function_extent *ret,
			  struct error *err);

/* The frame for an offset of which nothing is known: `file+0xoffset`. */
struct frame *worker_unnamed_frame(const char *kind, const char *path, uint64_t offset);

/* The worker process's main function. */
int worker_main(void);
