/* What all the BPF objects share with each other and with the daemon. */
#pragma once

#include "bpf/shared/interpreter.h"

#define COMM_BYTES 16
#define PATH_BYTES 896 /* a longer path is cut */
#define TARGET_BYTES 256
#define MAX_TARGETS 512
#define MAX_CGROUPS 16384
#define MAX_FILES 16384
#define MAX_INTERPRETERS 2048
#define MAX_JIT_PROCESSES 4096
#define MAX_THREAD_CONTEXTS 4096
#define MAX_KERNEL_FRAMES 127
#define MAX_FRAMES (MAX_KERNEL_FRAMES + UNWIND_MAX_FRAMES)

/* Fixed before an object is loaded, so the verifier drops the branches that are not needed. */
struct settings {
	__u64 seed[2];	      /* secret, so that no process can aim for a collision of hashes */
	__u64 root_cgroup_id; /* where cgroup paths start, or 0 for the hierarchy's root */
	__u32 page_shift;
	__u32 pid_namespace; /* the inode of the daemon's, or 0 if that is the host's */
	bool cgroup_v2;
	bool reads_user_memory; /* false where that could deadlock the kernel */
	bool all_cgroups; /* whether a cgroup that `target_cgroups` does not list is a target */
	bool all_comms;	  /* the same for `target_comms` */
	bool filter_comms;
};

/*
 * Pids and tids are those of the daemon's pid namespace. A task that is outside it gets its id on
 * the host plus this, which is more than any real id.
 */
#define OUTSIDE_IDS (1U << 22)

/*
 * A profile type's id is below this. The daemon hands out the ids as its sources open, and gives
 * each object its own before loading it.
 */
#define SAMPLE_TYPES 80

enum loss {
	LOSS_BUFFER_FULL,  /* the ring buffer had no room for a new stack or count */
	LOSS_TASK_STATE,   /* the kernel gave no storage for a thread, so a wait was not timed */
	LOSS_PROBE_MISSED, /* the kernel skipped the probe that takes the stack */
	LOSS_STACK_LIMIT,  /* the daemon was at its limit of distinct stacks */
	LOSS_WINDOW_FULL,  /* the window was at its limit of distinct samples */
	LOSS_OVER_BUDGET,  /* an event was overflowing too fast for its period */
	LOSS_CAUSES,
};

/* The limits at which a sample is kept, but can lose some of its callers or symbols. */
enum limit {
	LIMIT_FILES,	    /* their number, or the size of their tables */
	LIMIT_DESCRIPTORS,  /* for mapped files and perf maps */
	LIMIT_STACK_COPIES, /* in the ring buffer, or waiting for tables */
	LIMIT_JIT_PROCESSES,
	LIMIT_PROGRAM_LABELS,
	LIMIT_SPANS,  /* counts the samples that have lost the ids of their trace */
	LIMIT_CAUSES, /* here a stall or a sample is kept, but can lose its cause */
	LIMITS,
};

#define SENT_STACKS 32768
#define SENT_JIT_STACKS 2048
#define SENT_FRAMES 16384
#define SENT_LABELS 1024
#define JIT_SLOTS 256

/* For the processes that have code in no file, by their pids' low bits. */
struct jit_slot {
	__u32 epoch; /* the daemon raises it before it reads their names */
	__u32 tick;  /* when a probe last woke the daemon to do so */
};

/* The one element of the `control` map, which the daemon maps into its memory. */
struct control {
	__u32 window; /* rises as each window ends */
	__u64 cgroups_removed;
	__u64 lost[SAMPLE_TYPES][LOSS_CAUSES];
	__u64 limits_reached[LIMITS];
	__u64 sampling_ns[SAMPLE_TYPES]; /* the probes' CPU time in taking samples */
	/*
	 * The stacks that the daemon has: see sent_place(). One that loses its slot is sent again.
	 */
	__u64 sent_stacks[SENT_STACKS + SENT_JIT_STACKS];
	/* Interpreted frames whose names the daemon has, by their low bits. It may clear any. */
	__u64 sent_frames[SENT_FRAMES];
	__u64 sent_labels[SENT_LABELS]; /* the same for sets of a program's own labels */
	struct jit_slot jit[JIT_SLOTS];
};

struct cgroup_entry {
	bool targeted;
	bool outside; /* not below the root that the daemon sees, so it has no path */
	bool removed;
	char path[PATH_BYTES]; /* "" for the root */
};

struct target_key {
	__u32 bits;
	char path[TARGET_BYTES]; /* with a slash behind it, so that only whole names match */
};

/* A stack's id is a keyed hash of 128 bits, so no two stacks that a host will ever see collide. */
struct stack_id {
	__u64 half[2];
};

UNWIND_INLINE void stack_id_add(struct stack_id *id, __u64 word)
{
	__u64 a = (id->half[0] ^ word) * 0x9e3779b97f4a7c15ULL;
	__u64 b = (id->half[1] + word) * 0xd6e8feb86659fd93ULL;

	id->half[0] = a ^ a >> 32;
	id->half[1] = b ^ b >> 29;
}

/* The last step in making an id. */
UNWIND_INLINE void stack_id_mark(struct stack_id *id, bool has_jit_code)
{
	id->half[1] = id->half[1] << 1 | has_jit_code;
}

UNWIND_INLINE bool stack_id_has_jit_code(const struct stack_id *id)
{
	return id->half[1] & 1;
}

/*
 * Returns the slot that holds the id's first half while the daemon has the stack. A false match is
 * counted as a loss. The ids of JIT stacks last a second at most, so they have slots of their own
 * and evict no others.
 */
UNWIND_INLINE __u64 *sent_place(struct control *shared, const struct stack_id *id)
{
	__u64 word = id->half[1];

	if (word & 1)
		return &shared->sent_stacks[SENT_STACKS + word / 2 % SENT_JIT_STACKS];
	return &shared->sent_stacks[word / 2 % SENT_STACKS];
}

/* The thread that a sample belongs to, and its type. */
struct origin {
	__u64 cgroup_id;
	__u64 labels_id; /* of those that its program has set, or 0 */
	__u32 pid, tid;
	/* Where it waited (bpf/offcpu/wait_sites.bpf.h) or allocated (bpf/alloc/held.bpf.h), or 0.
	 */
	__u32 site;
	__u16 cpu;
	__u8 type;
	__u8 reason;
	char comm[COMM_BYTES];
	char thread[COMM_BYTES];
};

/* The thread that had the CPU while another was in the run queue. */
struct holder {
	__u64 cgroup_id; /* 0 if nobody did */
	__u32 pid, tid;
	__u16 cpu;
	bool kernel_thread;
	__u8 quota_levels; /* for a throttled thread, in place of all else: see `struct contest` */
	char comm[COMM_BYTES];
};

/* The first half of the stack id of a count that has no stack. */
#define NO_STACK 0

struct count_key {
	struct stack_id stack;
	struct origin origin;
};

struct count {
	__u64 samples;
	__u64 value;
	__u64 objects; /* for allocations, whose value is bytes */

	/* The rest is for off-CPU time. */
	__u32 visits,
		woken; /* the waits that a count with no stack stands for; those not timed out */
	__u64 notable; /* the sampled waits that are long enough to be stalls */
	struct {
		__u64 length_ns;
		__u64 start_ns; /* with an end, the daemon looks up the thread's recent samples */
		__u64 end_ns;	/* 0 if it is still in progress */
		struct holder holder;
	} longest;
};

/* One stack serves every part of a wait: the time blocked, throttled and in the run queue. */
#define MAX_PARTS 3

struct parts {
	__u8 reasons[MAX_PARTS];
	__u32 sites[MAX_PARTS];
	struct count counts[MAX_PARTS]; /* those with no samples are unused */
};

/* Identifies a task for as long as it lives and runs the same program. */
struct task_ref {
	__u64 address;
	__u32 tid;
	__u32 exec_id;
};

/* The same for a process, in terms that /proc/PID/stat can confirm. */
struct process_ref {
	__u64 pid;
	__u64 start_ns;	   /* since boot */
	__u64 start_stack; /* each exec chooses it at random */
	__u64 cgroup_id;   /* the time spent parsing its files is charged to this */

	/* These lead to the files that it leaves behind. They can change while it lives. */
	__u32 inner_pid; /* in its own pid namespace */
	__u32 uid;
	__u64 parent_pid; /* 0 unless that has the same root directory and pid namespace */
};

#define VDSO_KEY 1

struct mapping {
	struct unwind_code code;
	/* With these the daemon checks that it has opened the right file. */
	__u64 device, inode;
	__s64 size_bytes;
	__s64 modified_ns;
	char path[PATH_BYTES]; /* below the process's root */
};

/* The daemon asks the probes to report a process that maps this file. */
struct wanted_file {
	__u64 except_cgroup_id; /* skip this cgroup's processes, or 0 */
	__u64 reported;		/* the probe sets it */
};

/* The latest samples of one CPU's clock and page faults, one by one. */
#define RECENT_SAMPLES 1024

struct recent_sample {
	__u64 time_ns;
	struct stack_id stack;
	__u64 value;
	struct origin origin;
};

/* The last moment that was sampled on a CPU: a tick of the clock, or one of its short waits. */
struct glimpse {
	__u64 time_ns;
	__u32 tid;
	__u32 site;	 /* of the wait, or 0 */
	__u32 weight_ns; /* the thread's time that it stands for */
	__u8 reason;
	__u8 uses; /* see bpf/offcpu/wait_credit.bpf.h */
};

struct recent_samples {
	struct glimpse glimpse;
	__u64 count; /* of all that there have been */
	struct recent_sample samples[RECENT_SAMPLES];
};

/* What comes through the ring buffer. */

enum record_kind {
	RECORD_STACK,
	RECORD_COUNT,
	RECORD_INTERPRETED,
	RECORD_LABELS,
	RECORD_FILE_USER,
	RECORD_NOTE, /* for the source of its type, which alone knows what follows */
	/* A sample that the daemon must finish: its start, mappings and pages, then its end. */
	RECORD_COPY_START,
	RECORD_COPY_MAPPING,
	RECORD_COPY_PAGE,
	RECORD_COPY_END,
};

struct record {
	__u16 kind;
	__u16 type; /* its id */
	__u32 cpu;  /* with the type, tells apart the copies whose records are interleaved */
};

/* Sent when a stack is first seen. */
struct record_stack {
	struct record header;
	struct stack_id id;
	struct process_ref process; /* counts only if a frame is in no file */
	__u32 status;		    /* enum unwind_status */
	__u32 n_frames;
	__u64 frames[MAX_FRAMES];
};

/* Sent in place of counting when the map of counts is full. */
struct record_count {
	struct record header;
	struct count_key key;
	struct count count;
};

/* Sent before a stack that has a new interpreted frame. What names the frame follows. */
struct record_interpreted {
	struct record header;
	__u64 frame;
	__u32 runtime_id;
};

#define MAX_PROGRAM_LABELS 8

/* Each text ends with a zero only if there is room. */
struct program_label {
	char key[32], value[96];
};

/* Sent before a sample that has a new set of labels. Only those in use are sent. */
struct record_labels {
	struct record header;
	struct stack_id hash;
	__u64 n_labels;
	struct program_label labels[MAX_PROGRAM_LABELS];
};

UNWIND_INLINE __u64 record_labels_id(const struct record_labels *record)
{
	return record->hash.half[0] ^ record->hash.half[1];
}

/* Where each thread of a process has OpenTelemetry's variable `otel_thread_ctx_v1`. */
struct thread_context_place {
	__u64 start_stack; /* as in `struct process_ref`, since its pid can be reused */
	__s64 offset;	   /* from the thread pointer, or in the module's block */
	/* These are for a library whose thread-local variables are allocated as it is loaded. */
	__u32 module;	     /* its index in each thread's vector of blocks, or 0 */
	__s16 vector_offset; /* from the thread pointer to the vector's address */
	__u8 entry_bytes;    /* in that vector */
	__u8 length_offset;  /* how far before the vector its length is */
};

/* In place of a `pc`: the thread has no user stack, or one that cannot be walked. */
#define PC_NO_STACK 0
#define PC_UNREADABLE 1

/* A snapshot of a thread, with all that is needed to unwind its user stack later. */
struct thread_state {
	struct task_ref task;
	struct process_ref process;
	/* Its nearest and farthest ancestors that have the same root directory, or 0. */
	__u32 parent_pid, elder_pid;
	__u32 n_kernel_frames;
	__u64 pc;
	__u64 thread_pointer; /* to its TLS, or 0 if the process has no other thread */
	__u64 tls;	      /* the same, but on x86-64 also for an only thread */
	__u64 registers[UNWIND_REGISTERS];
	__u64 kernel_frames[MAX_KERNEL_FRAMES];
};

/* Answers a `struct wanted_file`. Of the thread, only its identity and its parent are filled in. */
struct record_file_user {
	struct record header;
	struct unwind_code code;
	struct thread_state thread;
};

struct record_copy_start {
	struct record header;
	struct origin origin;
	struct parts parts;
	struct thread_state thread;
};

struct record_copy_mapping {
	struct record header;
	struct mapping mapping;
};

#define COPY_PAGE_BYTES 4096
#define COPY_MAX_PAGES 40

struct record_copy_page {
	struct record header;
	__u64 address;
	__u8 bytes[COPY_PAGE_BYTES];
};

/* An interpreter's frames are on the heap, which is not copied, so the probe has walked them. */
struct record_copy_end {
	struct record header;
	struct interpreted_stack stack; /* only its words that are in use are sent */
};

/* What a sweep gives for a thread that is still waiting. */
struct swept_wait {
	struct origin origin;
	__u64 start_ns;		   /* tells this wait from the thread's others */
	__u64 switches;		   /* as in `struct inspection` */
	__u64 since_ns, length_ns; /* of its `current_part`, with any retries before it */
	__u64 unbooked_ns[MAX_PARTS];
	__u32 sites[MAX_PARTS];
	__u8 reasons[MAX_PARTS];
	__u8 current_part;
	bool first; /* the daemon is to walk this wait now: a `struct thread_state` follows */
	bool is_stackless; /* it has not walked it, and is not to do so yet */
};

/* The argument of the program `inspect`. */
struct inspection {
	struct task_ref task;
	__u64 address;	/* whose mapping goes to `inspected`, or 0 */
	__u64 switches; /* out: how often the task has left a CPU; all ones while it is on one */
};
