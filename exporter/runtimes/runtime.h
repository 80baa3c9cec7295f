/*
 * The interface of a language runtime, whose functions are in no symbol table. Each runtime has a
 * folder here that defines one `struct runtime`, with only the members that apply to it, and a line
 * in bpf/runtimes/list.h. Nothing else in the daemon knows a runtime by name.
 */
#pragma once

#include "bpf/runtimes/step.h"
#include "exporter/base/elf_file.h"
#include "exporter/model/stack.h"
#include "exporter/runtimes/wait_rule.h"
#include "exporter/worker/worker.h"

/* The kind of machine code that is in no file, if we do not know which language it came from. */
#define FRAME_KIND_JIT "jit"

#define RUNTIME_PROCESS_FILES 2

/* What one runtime keeps for one process that has JIT code. Only one job uses it at a time. */
struct runtime_process {
	const struct process_ref *ref;
	int procfs_fd;
	int process_fd; /* its directory in procfs, or -1 if it has exited */

	/*
	 * Files that the runtime leaves open, or -1. They count against the daemon's descriptors,
	 * and the daemon may close them between two calls.
	 */
	int fds[RUNTIME_PROCESS_FILES];
	/* A worker may cache each of those files under its key, until the process is forgotten. */
	uint64_t keys[RUNTIME_PROCESS_FILES];

	void *state; /* the runtime's own; NULL at first */
};

/* A running process, as `cpulens doctor` sees it. */
struct surveyed_process {
	uint32_t pid;
	const char *const *options; /* its arguments, and the words of `option_variables` */
	bool has_jit_names;	    /* some runtime's has_jit_names() is true of it */
};

#define RUNTIME_MAX_THREADS 8192

/* A thread as its runtime knows it. The ids are those in its own pid namespace. */
struct runtime_thread {
	uint32_t tid;
	uint32_t lock_owner_tid; /* who holds the runtime's lock that it waits for, or 0 */
	char name[128];		 /* in UTF-8, or empty */
};

/* Source text that is in a process's memory. Its address and id are the runtime's own. */
struct script_ref {
	uint32_t pid, tid;
	uint64_t address, id;
};

struct line_finder {
	/* Returns the line, from 1, that has the character at `offset`; or 0. */
	uint32_t (*find)(void *context, const struct script_ref *script, uint32_t offset);
	void *context;
};

struct runtime {
	const char *name;
	const char *frame_kind; /* of the frames that it symbolizes */

	/*
	 * Recognises a file, in a worker. Returns 1 if the file has this interpreter, and fills in
	 * `eval_loop` and `data`; 0 if it does not; or an error if we cannot walk this build.
	 */
	int (*find_interpreter)(const struct elf_file *file, struct interpreter *ret,
				struct error *err);

	/* Likewise, for bpf/runtimes/NAME_labels.h. Returns whether it has set the `data`. */
	bool (*find_labels)(const struct elf_file *file, uint64_t *ret_data);

	/* The walk in bpf/runtimes/NAME.h, which the daemon runs too, for a blocked thread. */
	size_t state_bytes;
	void (*begin)(void *state, struct runtime_walk *walk, void *env);
	__u32 (*step)(void *state, struct runtime_walk *walk, void *env);

	/*
	 * For JIT code that bpf/runtimes/NAME.h unwinds, which also has `state_bytes`. The first
	 * fills in `data` and returns as find_interpreter() does, or -EAGAIN if it is too early. It
	 * may block.
	 */
	int (*describe_process)(int process_fd, struct jit_layout *ret, struct error *err);
	int (*unwind_frame)(void *state, struct jit_walk *jit, struct unwind_walk *walk);
	/* Optional. Appends each `struct runtime_thread` of such a process. It may block. */
	void (*list_threads)(int process_fd, const struct jit_layout *layout, GArray *ret);

	/* Takes a record from either walk. Its content comes from the process, so do not trust it.
	 */
	struct frame *(*symbolize_frame)(const struct record_interpreted *record);
	/* In its place, for a runtime whose records have offsets in scripts, and no lines. */
	struct frame *(*symbolize_in_script)(const struct record_interpreted *record,
					     const struct line_finder *lines);
	/* For that: the uint32_t offset at which each line begins, or NULL. It may block. */
	GArray *(*list_lines)(int process_fd, const struct jit_layout *layout,
			      const struct script_ref *script);

	/*
	 * Symbolizes code that is in no file. `frames` maps addresses to NULL, and this replaces
	 * the NULL with a new frame for each address that it knows. It runs in a job and may block.
	 */
	void (*symbolize_jit_code)(struct runtime_process *process, struct worker *worker,
				   GHashTable *frames);
	void (*free_process_state)(void *state);
	/* In a worker: if this runtime wrote the JIT symbol, splits it in place into `ret`. */
	bool (*parse_symbol)(char *symbol, struct frame_line *ret);

	/* Its files whose code has no ELF symbols: see code_file.h. The last is empty. */
	const struct code_file *code_files;

	/* Which of its frames mean a lock or an idle thread, and which are not the program's own.
	 */
	const struct wait_knowledge *waits;
	/* For a runtime whose own kind of thread waits without the kernel: see coroutines.h. */
	const struct coroutine_runtime *coroutines;

	/* For `cpulens doctor`. The lists end with NULL. */
	const char *const *programs;	     /* the names of its executable */
	const char *library;		     /* or the name of a library that it maps */
	const char *const *option_variables; /* environment variables that hold more options */
	/* Whether symbolize_jit_code() would have names for the process with that directory. */
	bool (*has_jit_names)(int process_fd);
	/* Optional. For a process with a layout: what it gives, to be freed. */
	char *(*summarize)(const struct jit_layout *layout);
	/* For a process with no layout: what it lacks and how to fix that, to be freed, or NULL. */
	char *(*advise)(const struct surveyed_process *process);
};

/* In the order of their ids, and then NULL. */
extern const struct runtime *const runtimes[];

/* Asks each runtime in turn. Returns what find_interpreter() does, and sets `runtime_id`. */
int runtimes_find_interpreter(const struct elf_file *file, struct interpreter *ret,
			      struct error *err);

/* The same for a process, by its directory in procfs. It leaves `start_stack` 0. */
int runtimes_describe_process(int process_fd, struct jit_layout *ret, struct error *err);
void runtimes_list_threads(int process_fd, const struct jit_layout *layout, GArray *ret);
GArray *runtimes_list_lines(int process_fd, const struct jit_layout *layout,
			    const struct script_ref *script);
/* Returns an `enum unwind_jit`. `*state` starts as NULL, and the caller frees it after the walk. */
int runtimes_unwind_frame(void **state, struct jit_walk *jit, struct unwind_walk *walk);

/* Puts a thread's interpreted frames in `walk->result`, as the probes would. */
void runtimes_walk(struct runtime_walk *walk, struct runtime_env *env);

/* Returns NULL if the record is of no known runtime. */
struct frame *runtimes_symbolize_frame(const struct record_interpreted *record);
/* The same, for every runtime, also one that needs its lines found. */
struct frame *runtimes_symbolize_with_lines(const struct record_interpreted *record,
					    const struct line_finder *lines);

/* The result points into `symbol`. A symbol that no runtime recognises is kept whole. */
struct frame_line runtimes_parse_symbol(char *symbol);

/*
 * Like stack_new(), but a C function that is inlined in an eval loop becomes a callee of the
 * interpreted function that is executing, just as it would be if it were not inlined.
 */
struct stack *runtimes_stack_new(struct frame *const *frames, uint32_t n_frames);
