/*
 * What the probes and the daemon both know about an interpreter.
 *
 * An interpreter keeps its own stack of frames, and executes them in a native function, its eval
 * loop. One call of the eval loop can execute several nested frames, which we call a group.
 */
#pragma once

#include "bpf/unwind/unwind.h"

/* Marks an interpreted frame. Its other bits are a keyed hash of all that goes into its name. */
#define FRAME_INTERPRETED (1ULL << 61)

/* A compiler can split the cold parts of the eval loop off into other address ranges. */
#define EVAL_LOOP_PARTS 3

/* Describes a file that contains an interpreter. It is valid in every process that maps it. */
struct interpreter {
	__u32 runtime_id; /* see bpf/runtimes/list.h; 0 if the file has no interpreter */
	__u32 file_id;
	struct {
		__u32 offset, size_bytes;
	} eval_loop[EVAL_LOOP_PARTS]; /* the first part has the function's entry point */
	__u64 data[12];		      /* the runtime's own, such as its structures' offsets */
};

#define GROUP_END 0

struct interpreted_stack {
	__u32 status; /* enum unwind_status */
	__u32 n_words, n_groups;
	__u64 words[UNWIND_MAX_FRAMES]; /* frames, the leaf first, and GROUP_END after each group */
};
