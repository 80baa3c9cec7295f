/*
 * Turns the probes' records and counts into samples with symbolized stacks. None of this waits for
 * a file to be parsed. It belongs to the recorder's thread, except where a function says otherwise.
 */
#pragma once

#include "exporter/stacks/file_cache.h"
#include "exporter/stacks/raw_samples.h"
#include "exporter/symbolize/kernel_symbols.h"

struct stacks;

/* `wake_fd` is an eventfd that is raised when stacks_progress() has work. */
int stacks_new(const struct collector_host *host, int wake_fd, struct stacks **ret,
	       struct error *err);
void stacks_free(struct stacks *stacks);

/* These two are safe on any thread. */
struct probes *stacks_probes(struct stacks *stacks);
struct meter *stacks_meter(struct stacks *stacks);
/* The collectors may use this too, until the recorder starts. */
struct kernel_symbols *stacks_kernel_symbols(struct stacks *stacks);

/* This descriptor also becomes readable when stacks_progress() has work. */
int stacks_poll_fd(const struct stacks *stacks);
/* The time by which stacks_progress() must be called again. */
int64_t stacks_deadline(const struct stacks *stacks);
void stacks_progress(struct stacks *stacks);

/*
 * Reads a task iterator's `struct swept_wait` records, and adds their off-CPU time to the next cut.
 */
void stacks_read_sweep(struct stacks *stacks, int iterator_fd);
/* Adds off-CPU time for which no stack was taken to the next cut. */
void stacks_add_stackless(struct stacks *stacks, const struct origin *origin,
			  const struct count *count);

/*
 * Returns the `struct raw_sample`s since the last cut. A cut that ends a window also evicts what is
 * idle from the caches.
 */
GArray *stacks_cut(struct stacks *stacks, bool ends_window);

/* Returns false while an unwind table or a symbol that the trace needs is still expected. */
bool stacks_is_ready(struct stacks *stacks, struct trace *trace);

/* Returns a reference to the stack, as far as it is known by now. */
struct stack *stacks_symbolize(struct stacks *stacks, struct trace *trace);

/* Whether any file has coroutines that we can read, and the first such file in a trace or NULL. */
bool stacks_have_coroutines(const struct stacks *stacks);
const struct file *stacks_find_coroutines(const struct stacks *stacks, const struct trace *trace);
/* Keeps a file from being evicted as idle. */
void stacks_keep_file(struct stacks *stacks, uint64_t key);
/* Makes a trace of a stack that lies in one file. Returns NULL unless that file is loaded. */
struct trace *stacks_trace_in_file(struct stacks *stacks, unsigned int type_id, uint64_t key,
				   const struct site_stack *stack);
/* Has the slice of the next cut wait for the trace's symbols, though no sample has it. */
void stacks_await(struct stacks *stacks, struct trace *trace);

/* Gets each RECORD_NOTE of one type, before the cut that takes the samples which followed it. */
struct note_reader {
	void (*take)(void *context, const void *note);
	void *context;
};

/* Call it before the recorder starts. */
void stacks_set_note_reader(struct stacks *stacks, unsigned int type_id, struct note_reader reader);

/* See timeline.h. */
const GArray *stacks_timeline(const struct stacks *stacks);
/* Returns a reference to the labels that a sample of that origin would have. */
struct labels *stacks_labels(struct stacks *stacks, const struct origin *origin);
/* Reads an aligned word of a thread's memory, as process_reader.h does. */
bool stacks_read_word(struct stacks *stacks, const struct origin *thread, uint64_t address,
		      uint32_t *ret);
/* Whether the probes can read that process's counters of its pauses. */
bool stacks_times_pauses(const struct stacks *stacks, uint32_t pid);
/* See runtime_threads_lock_owner(). */
uint32_t stacks_lock_owner(struct stacks *stacks, const struct origin *thread);

struct file_cache_usage stacks_files_usage(const struct stacks *stacks);
