/*
 * Unwinds one user stack in the daemon, with the same steps as the probes use. The stack is either
 * a copy that a probe has sent, or that of a blocked thread, which we read in place.
 */
#pragma once

#include "exporter/stacks/trace.h"

struct walk {
	struct thread_state thread;
	struct trace *trace; /* where the result goes */
	GArray *mappings;    /* of struct mapping; if it is empty, we ask the kernel */
	GArray *pages;	     /* of struct record_copy_page */
	struct interpreted_stack *interpreted; /* as the probe found it, or NULL */

	/* Read the thread's own memory, and trust it only if `switches` has not changed since. */
	bool in_place;
	uint64_t switches;

	uint64_t awaited_key; /* the file whose table the last attempt lacked */
	bool awaits_layout;   /* it has lacked its process's */
};

/* A file whose unwind table is loaded. The pointers need only last for one attempt. */
struct walk_file {
	const union unwind_block *table;
	size_t table_bytes;
	const struct interpreter *interpreter;
	bool wants_user; /* request it again, so that the cache learns of a process that maps it */
};

/* All that a walk needs from outside. Each function gets `context` first. */
struct walk_ops {
	void *context;

	/* The file cache. find_file() returns false if the file has no table yet. */
	bool (*find_file)(void *context, uint64_t key, struct walk_file *ret);
	void (*request_file)(void *context, const struct mapping *mapping,
			     const struct thread_state *thread);
	bool (*file_is_loading)(void *context, uint64_t key);

	/* The live thread. read_pages() appends up to `count` pages, and returns how many. */
	bool (*find_mapping)(void *context, const struct task_ref *task, uint64_t address,
			     struct mapping *ret);
	size_t (*read_pages)(void *context, const struct thread_state *thread, uint64_t address,
			     size_t count, GArray *pages);
	bool (*task_is_still)(void *context, const struct task_ref *task, uint64_t switches);

	/* Takes each interpreted frame that is found in place, whose hash starts from `seed`. */
	void (*add_interpreted)(void *context, const struct record_interpreted *record);
	struct stack_id seed;

	/* For JIT code in a walk in place. Without the first, no runtime is asked about it. */
	const struct jit_layout *(*find_layout)(void *context, const struct process_ref *process);
	bool (*layout_is_expected)(void *context, const struct process_ref *process);
	bool (*knows_frame)(void *context, uint64_t frame);
};

struct walk *walk_new(const struct thread_state *thread, unsigned int type);
void walk_free(struct walk *walk);
DEFINE_AUTO(struct walk, walk_free)
size_t walk_size_bytes(const struct walk *walk);

/* Copies only the words of `stack` that are in use. */
void walk_set_interpreted(struct walk *walk, const struct interpreted_stack *stack);

/*
 * Requests every file that a word on the copied stack points into. The process may be about to
 * exit, so we cannot wait for the unwinder to meet its files one by one.
 */
void walk_request_files(const struct walk *walk, const struct walk_ops *ops);

/*
 * Fills `trace` and returns true. If `may_wait` is set and the walk needs a file or a layout that
 * is still loading, it returns false instead, and can be attempted again.
 */
bool walk_attempt(struct walk *walk, const struct walk_ops *ops, bool may_wait,
		  struct trace *trace);
