/*
 * A language's runtime, whose functions have names that no symbol table holds. Each is one file
 * that ends in a `struct runtime`, with the members that apply to it, and is listed in runtime.c.
 */
#pragma once

#include "bpf/shared/shared.h"
#include "exporter/model/stack.h"
#include "exporter/worker/elf_file.h"

/* Of machine code that is in no file. */
#define FRAME_KIND_JIT "jit"
#define JIT_MAPPING "[jit]"

/* A running process, as `cpulens doctor` sees it. */
struct runtime_process {
	uint32_t pid;
	const char *const *options; /* its arguments, and those in the variables below */
	bool has_jit_names;	    /* it has written a perf map or a jitdump */
};

struct runtime {
	const char *name;

	/* An interpreter, whose frames the probes walk. */
	enum interpreter_kind kind;
	const char *frame_kind;
	/* In a worker. 1 if the file holds it, 0 if not, and an error if it cannot be walked. */
	int (*find_interpreter)(const struct elf_file *file, struct interpreter *ret,
				struct error *err);
	/* The record holds what the process had in its memory, so nothing in it can be trusted. */
	struct frame *(*name_frame)(const struct record_interpreted *record);

	/* A JIT compiler. In a worker: if `symbol` is in its style, cuts it into `ret`. */
	bool (*read_symbol)(char *symbol, struct frame_line *ret);

	/* For the doctor. The lists end with NULL. */
	const char *const *programs;	     /* the names of its executable */
	const char *const *option_variables; /* in the environment */
	/* What the process lacks and how to give it that, for the caller to free, or NULL. */
	char *(*advise)(const struct runtime_process *process);
};

/* Ends with NULL. */
extern const struct runtime *const runtimes[];

/* These ask each runtime in turn. */
int runtimes_find_interpreter(const struct elf_file *file, struct interpreter *ret,
			      struct error *err);
/* NULL if the record is of no known kind. */
struct frame *runtimes_name_frame(const struct record_interpreted *record);
/* The result points into `symbol`, which is kept whole if it is in no runtime's style. */
struct frame_line runtimes_read_symbol(char *symbol);

/*
 * As stack_new(), but a C function that is inlined in an interpreter's loop goes below the
 * interpreted functions that the loop is running, as one that it calls does.
 */
struct stack *runtimes_stack_new(struct frame *const *frames, uint32_t n_frames);
