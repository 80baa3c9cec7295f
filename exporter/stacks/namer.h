/* Turns traces into named stacks. Each frame is looked up once, in batches, by a worker. */
#pragma once

#include "exporter/stacks/files.h"
#include "exporter/stacks/trace.h"
#include "exporter/symbolize/kernel_names.h"

struct namer;

struct namer *namer_new(struct probes *probes, struct files *files, struct kernel_names *kernel,
			int procfs_fd, const struct worker_options *options, int wake_fd);
/* Before files_stop(). Returns false if a job is stuck, and is left behind. */
bool namer_stop(struct namer *namer);
void namer_free(struct namer *namer);

/* Takes in the name of an interpreted frame, before any trace that has it. */
void namer_learn(struct namer *namer, const struct record_interpreted *record);
/* The secret with which the daemon hashes the interpreted frames that it walks itself. */
struct stack_id namer_seed(const struct namer *namer);

/* Notes the names that a filled trace lacks. Returns false while it is worth waiting for them. */
bool namer_prepare(struct namer *namer, struct trace *trace);

/* Sends for the names that have been noted. */
void namer_send(struct namer *namer);
/* Takes in those that have been found. */
void namer_receive(struct namer *namer);

/* Returns a reference to a filled trace's stack, with the names that are known by now. */
struct stack *namer_stack(struct namer *namer, struct trace *trace);

/*
 * Once a second, or when the cache is full, and only once the ring buffer has been read: gives each
 * trace whose names have come its stack. No trace then depends on the cache, which can be trimmed.
 */
void namer_tick(struct namer *namer, int64_t now_ns);
bool namer_is_full(const struct namer *namer);
