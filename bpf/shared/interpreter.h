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

/* How to read the labels that a program sets on its threads: see bpf/runtimes/labels.h. */
struct label_source {
	__u64 runtime_id; /* 0 if the file sets none */
	__u64 data;	  /* the runtime's own */
};

/* Describes a file that contains an interpreter. It is valid in every process that maps it. */
struct interpreter {
	__u32 runtime_id; /* see bpf/runtimes/list.h; 0 if the file has no interpreter */
	__u32 file_id;
	struct {
		__u32 offset, size_bytes;
	} eval_loop[EVAL_LOOP_PARTS]; /* the first part has the function's entry point */
	/*
	 * Optional: the function that is called once for each group, if that is not the eval loop.
	 * It runs the group in the eval loop, in JIT code, or in each by turns.
	 */
	struct {
		__u32 offset, size_bytes;
	} entry;
	__u64 data[12];		    /* the runtime's own, such as its structures' offsets */
	struct label_source labels; /* a file can have this with no interpreter */
};

#define GROUP_END 0
/* Also ends a group. Its low 32 bits are those of an address in the native frame that runs it. */
#define GROUP_ANCHOR (1ULL << 63)

struct interpreted_stack {
	__u32 status; /* enum unwind_status */
	__u32 n_words, n_groups;
	__u64 words[UNWIND_MAX_FRAMES]; /* frames, the leaf first, and GROUP_END after each group */
};

/* The 64-bit counters that a runtime keeps of its stops of the world. */
enum pause_counter {
	PAUSE_YOUNG, /* how many of each kind of collection have begun */
	PAUSE_FULL,
	PAUSE_CONCURRENT,
	PAUSE_BEGUN,	  /* of any kind */
	PAUSE_TOTAL_NS,	  /* grows as each ends */
	PAUSE_ARRIVAL_NS, /* the time until the last thread had stopped */
	PAUSE_THREADS,	  /* how many threads a pause would stop now */
	PAUSE_COUNTERS,
};

#define PAUSE_KINDS PAUSE_BEGUN

struct pause_clock {
	__u64 addresses[PAUSE_COUNTERS]; /* 0 for those that it lacks */
	__u64 readings[PAUSE_COUNTERS];	 /* the daemon takes the first, and the probes the rest */
	__u64 ended_ns;			 /* when the probes last found that a pause had ended */
	__u64 arrival_ns;		 /* of the pause in progress */
	__u32 kinds;			 /* the same, one bit each */
	__u8 is_running;		 /* the probes have read it */
	__u8 has_merged; /* several had begun since the reading before the last pause's end */
	__u8 total_lacks_arrival;
};

/*
 * Describes a process whose runtime can unwind and name its own JIT code. The daemon reads it from
 * that process, so it can be wrong in any way.
 */
struct jit_layout {
	__u64 start_stack; /* as in `struct process_ref`, since its pid can be reused */
	__u32 runtime_id;
	__u64 data[44]; /* the runtime's own */
	struct pause_clock pauses;
};
