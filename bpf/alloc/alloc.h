/* What the probes on allocators share with the daemon. */
#pragma once

#include "bpf/shared/shared.h"

/* What a probed function does, and where its arguments are. */
enum call_kind {
	CALL_MALLOC,	     /* size */
	CALL_NEW,	     /* size; it can throw */
	CALL_CALLOC,	     /* count, size */
	CALL_MEMALIGN,	     /* alignment, size */
	CALL_POSIX_MEMALIGN, /* where the result goes, alignment, size */
	CALL_REALLOC,	     /* block, size */
	/* Only type=inuse probes the rest. */
	CALL_MMAP,
	CALL_MREMAP,
	CALL_MUNMAP,
	CALL_FREE,
	CALL_EXIT, /* no function, but an instruction by which a CALL_NEW returns */
};

#define ALLOCATOR_SPAN_BITS 29

/* The cookie of the probe on one function. */
union alloc_cookie {
	struct {
		__u64 kind : 5;
		__u64 is_stepped : 1; /* the kernel cannot emulate the instruction, so it traps
					 twice */
		/* How far the allocator's functions reach to each side of this one's start. */
		__u64 before_bytes : ALLOCATOR_SPAN_BITS;
		__u64 after_bytes : ALLOCATOR_SPAN_BITS;
	};
	__u64 word;
};

/* An address in one process, while that runs one program. */
struct place {
	__u32 pid, incarnation;
	__u64 address;
};

/* What `list_targets` gives for each process. */
struct alloc_target {
	struct origin origin;
	__u64 incarnation;
};

#define MAX_HELD_BLOCKS 65536

/* A sampled allocation that has not been freed. */
struct held_block {
	__u64 time_ns;
	__u64 size_bytes;
	__u64 weight; /* the bytes that it stands for; 0 if there is no block */
	__u64 site;   /* as in the origin of its sample, which has its stack */
};

/* That range is now this block, or else nothing that we follow. */
struct region_change {
	struct place place;
	__u64 length_bytes;
	struct held_block block;
};
