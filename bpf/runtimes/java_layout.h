/* Where one HotSpot process keeps its code, and the offsets in its structures. */
#pragma once

#include "bpf/runtimes/step.h"

#define JAVA_HEAPS 4
#define JAVA_HEADER_BYTES 512 /* a block's and its nmethod's together are smaller */

/* In a block of a code heap, which begins with its own header and then its blob's. It is signed,
 * and 0 if its width is. */
struct java_field {
	__u16 offset : 12;
	__u16 width : 4;
};

/* An address that a header gives: a pointer, or else the blob's own, plus up to two offsets. */
struct java_place {
	struct java_field base, first, second;
};

enum java_place_name {
	JAVA_CODE,
	JAVA_ENTRY, /* the verified one, where the prologue begins */
	JAVA_PCS,
	JAVA_PCS_END,
	JAVA_SCOPES,
	JAVA_METADATA,
	JAVA_DEOPT,
	JAVA_DEOPT_HANDLE, /* the same for calls of method handles */
	JAVA_PLACES,
};

struct java_heap {
	__u64 start, end;
	__u64 segment_map;
};

/* For the daemon alone. An offset that a version lacks is 0, and so is `list` if it is unknown. */
struct java_threads_layout {
	__u64 list; /* the variable that has the list of threads, or else the first of them */
	__u16 list_length, list_items, next;
	__u16 object, os_thread, tid, stack_end, stack_bytes;
	__u16 pending_monitor, owner_id, lock_stack, lock_stack_top;
	__u16 monitor_owner, monitor_object;

	/* The heap, and the fields of its objects. */
	__u64 narrow_base;
	__u8 narrow_shift;
	__u8 has_narrow_references, has_shifted_references, has_handles;
	__u16 header_bytes, array_items;
	__u16 name, park_blocker, string_bytes, string_coder;
};

/* What Java keeps in the `data` of a struct jit_layout. */
struct __attribute__((may_alias)) java_layout {
	__u64 salt; /* tells its frames from those at the same addresses in other processes */
	struct java_heap heaps[JAVA_HEAPS];
	__u64 interpreter_start, interpreter_end;
	__u64 call_stub_return;

	__u16 version;
	__u16 segment_shift, block_bytes;
	__u16 nmethod_bytes;
	struct java_field is_used, name, header_bytes, frame_words, frame_complete;
	struct java_field method, compile_id, original_pc;
	struct java_place places[JAVA_PLACES];
	__u16 pc_bytes, pc_offset, pc_scope;

	__u16 method_const;
	__u16 const_pool, const_words, const_flags, const_code_bytes, const_name, const_bytes;
	__u16 has_lines;			   /* among those flags */
	__u16 pool_class, pool_bytes, pool_source; /* the last is 0 where the class has it */
	__u16 class_name, class_source;
	__u16 symbol_length, symbol_text;

	struct java_threads_layout threads;
};

_Static_assert(sizeof(struct java_layout) <= sizeof(((struct jit_layout *)0)->data), "too large");

UNWIND_INLINE const struct java_layout *java_layout_of(const struct jit_walk *jit)
{
	return (const void *)jit->layout.data;
}

/* From 20 on, its compressed numbers avoid the byte 0. */
UNWIND_INLINE __u32 java_excluded_bytes(const struct java_layout *layout)
{
	return layout->version >= 20;
}

/* Returns JAVA_HEAPS for an address that is in none. */
UNWIND_INLINE __u64 java_heap_of(const struct java_layout *layout, __u64 address)
{
	__u64 index = 0;

	while (index < JAVA_HEAPS && address - layout->heaps[index].start >=
					     layout->heaps[index].end - layout->heaps[index].start)
		index++;
	return index;
}

#define JAVA_MAX_SCOPES 32
#define JAVA_TEXT_BYTES 255 /* a longer name is cut */
#define JAVA_RECORD_BYTES 4096

enum java_text {
	JAVA_CLASS,
	JAVA_METHOD,
	JAVA_SOURCE,
	JAVA_TEXTS,
};

/* One method of a frame. Its texts follow it, with no ends. A stub has only JAVA_METHOD. */
struct java_scope {
	__u16 line, first_line;
	__u8 lengths[JAVA_TEXTS];
} __attribute__((packed));

#define JAVA_SCOPE_BYTES (sizeof(struct java_scope) + JAVA_TEXTS * JAVA_TEXT_BYTES)

/* A frame's scopes, the innermost first. The stub through which the JVM calls Java has none. */
struct java_record {
	struct record_interpreted head;
	__u32 n_scopes, n_bytes;
	__u8 bytes[JAVA_RECORD_BYTES + JAVA_SCOPE_BYTES];
};

#define JAVA_LINES_BYTES 2048
#define JAVA_HINTS 2048

struct java_state {
	__u8 header[JAVA_HEADER_BYTES + 8] __attribute__((aligned(8)));
	__u64 blob;
	__u64 places[JAVA_PLACES];
	__u8 code[72];
	/* By a return address's hash: how many words before it its block began, when last seen. */
	__u16 hints[JAVA_HINTS];

	/* The rest is for naming a frame. */
	__u64 const_method, pool, klass;
	__u32 low, high; /* of a search of an nmethod's PcDescs */
	__u32 at, n_stream_bytes;
	__u8 stream[JAVA_LINES_BYTES + 8];
	__s32 wanted_bci, bci, line, best_bci, best_line;
	struct {
		__u64 method;
		__u32 caller; /* the offset of its scope, or 0 */
		__s32 bci;
	} inlined;
	struct java_scope scope;
	struct java_record record;
};

UNWIND_INLINE bool java_read(const struct jit_walk *jit, __u64 address, void *ret, __u32 size_bytes)
{
	return runtime_read((void *)jit->env, address, ret, size_bytes);
}

/* These two return 0 if it cannot be read. */
UNWIND_INLINE __u64 java_pointer(const struct jit_walk *jit, __u64 address)
{
	__u64 value;

	return java_read(jit, address, &value, sizeof(value)) ? value : 0;
}

UNWIND_INLINE __u16 java_short(const struct jit_walk *jit, __u64 address)
{
	__u16 value;

	return java_read(jit, address, &value, sizeof(value)) ? value : 0;
}

#define JAVA_UNUSED __attribute__((unused))

#define JAVA_PROLOGUE_BYTES 64
#define JAVA_MAX_ENTRY_BYTES 4096 /* of arguments and locals */

/* How much of its frame a compiled method has, where a sample interrupts it. */
enum java_frame_state {
	JAVA_NO_FRAME, /* the return address is where the call left it */
	JAVA_PUSHED,   /* only it and the frame pointer are on the stack */
	JAVA_UNSAVED,  /* the frame has its size, but the frame pointer is not in it yet */
	JAVA_WHOLE_FRAME,
};

UNWIND_INLINE void java_set_rule(struct unwind_walk *walk, __u32 base, __s32 cfa_offset,
				 bool has_saved_fp)
{
	walk->rule = (struct unwind_rule){
		.kind = UNWIND_REGISTER,
		.cfa_register = base,
		.cfa_offset = cfa_offset,
		.place = { UNWIND_AT_CFA, has_saved_fp ? UNWIND_AT_CFA : UNWIND_SAME, UNWIND_LOST,
			   UNWIND_LOST },
		.offset = { -8, -16 },
	};
}

UNWIND_NOINLINE int java_is_code(const struct jit_walk *jit, __u64 address)
{
	return jit && java_heap_of(java_layout_of(jit), address) < JAVA_HEAPS;
}
