/*
 * The interface of a runtime whose coroutines wait without blocking a thread, so that the kernel
 * sees nothing. The daemon looks at such a process several times a second, and the runtime writes
 * what it finds in the process's wait log.
 */
#pragma once

#include "bpf/shared/reasons.h"
#include "exporter/base/elf_file.h"
#include "exporter/model/stack.h"
#include "exporter/runtimes/wait_log.h"

/* Looks are this far apart on average, so a wait of 300 ms is seen twice. */
#define LOOK_INTERVAL_NS (140 * NS_PER_MS)

/* One look at a process. Its cost is counted in the pages that it reads. */
struct look {
	int64_t now_ns;
	/* It comes between the regular looks, and is only to find when some long waits end. */
	bool is_follow_up;
	bool has_run;		  /* some thread of the process has, since the last regular look */
	unsigned int spare_pages; /* what it may spend beyond the least that the runtime needs */

	/* The runtime fills these in. */
	unsigned int n_pages;
	int64_t follow_up_ns; /* when it would like a follow-up, or 0 */
};

/* What the frames of a waiting coroutine say. */
struct coroutine_meaning {
	enum wait_reason reason;
	const char *detail; /* or NULL */
	bool is_idle;
	bool is_in_request; /* a server has called it for one request */
	bool awaits_reply;  /* it is in a client's call */
};

struct coroutine_runtime {
	const char *name; /* of one coroutine; it becomes the label `thread` */

	/*
	 * In a worker. Returns 1 and a description of the file if it has this runtime, 0 if it does
	 * not, or an error if we cannot read this build.
	 */
	int (*describe_file)(const struct elf_file *file, GBytes **ret, struct error *err);

	/*
	 * These two may block. `maps` is the text of the process's mappings, and `memory_fd` stays
	 * open until detach(). The first returns NULL if the process does not run that file, and
	 * the second false once it has gone.
	 */
	void *(*attach)(GBytes *description, const char *maps, int memory_fd, struct wait_log *log);
	bool (*look)(void *state, struct look *look);
	void (*detach)(void *state);

	struct coroutine_meaning (*explain)(const struct stack *stack);
	/* Whether `closure` is the name of a call that `function` defers. */
	bool (*is_deferred_by)(const char *closure, const char *function);
};

/* What a worker has found out about a file's coroutines. A zeroed one means that it has none. */
struct coroutine_file {
	const struct coroutine_runtime *runtime;
	GBytes *description; /* NULL if we cannot read this build */
	char *problem;	     /* why, in that case */
};

#define COROUTINE_FILE_TYPE "(uayay)" /* of a GVariant: the runtime's id, and the other two */

/* In a worker. The result is floating. */
GVariant *coroutine_file_find(const struct elf_file *file);
/* In the daemon, which does not trust `found`. */
struct coroutine_file coroutine_file_parse(GVariant *found);
void coroutine_file_clear(struct coroutine_file *file);
