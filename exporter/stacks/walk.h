/* One walk of a user stack that is done in the daemon, with the same step as in the kernel. */
#pragma once

#include "exporter/stacks/symbolizer.h"

struct walk {
	struct thread_state thread;
	struct trace *trace; /* where the result goes */
	GArray *mappings;    /* struct mapping; if there are none, the kernel is asked */
	GArray *pages;	     /* struct record_copy_page */
	struct interpreted_stack *interpreted; /* as the probe found it, or NULL */

	/*
	 * The thread is still blocked: its memory is read in place, for as long as it has not run.
	 */
	bool in_place;
	uint64_t switches;

	uint64_t awaited_key; /* the file whose table the last attempt lacked */
};

/* What every walk draws on. */
struct walk_tools {
	struct probes *probes;
	struct file_cache *files;
	struct symbolizer *symbolizer;
	struct process_reader *reader;
};

struct walk *walk_new(const struct thread_state *thread, unsigned int type);
void walk_free(struct walk *walk);
size_t walk_size_bytes(const struct walk *walk);

/* Copies the words that are in use. */
void walk_set_interpreted(struct walk *walk, const struct interpreted_stack *stack);

/*
 * Asks for each file that an address on the copied stack points into. The process may be about to
 * exit, so they cannot be left to be found one after another.
 */
void walk_request_files(const struct walk *walk, const struct walk_tools *tools);

/*
 * Fills `trace` and returns true. Or, if `may_wait`, returns false when it needs a file that is
 * being loaded.
 */
bool walk_attempt(struct walk *walk, const struct walk_tools *tools, bool may_wait,
		  struct trace *trace);
