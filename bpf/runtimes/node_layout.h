/* The offsets in one V8's objects, the state of a walk through its frames, and reading its heap. */
#pragma once

#include "bpf/runtimes/step.h"

/* These are the same in every V8 that node_describe.c accepts. */
#define NODE_MAP_TYPE 12
#define NODE_ARRAY_LENGTH 8
#define NODE_ARRAY_ITEMS 16
#define NODE_SHARED_DATA 8
#define NODE_WRAPPED_SHARED 8
#define NODE_DEBUG_INFO_SCRIPT 24
#define NODE_SCOPE_N_LOCALS 24
#define NODE_SCRIPT_SOURCE 8
#define NODE_SCRIPT_NAME 16
#define NODE_SCRIPT_FIRST_LINE 24
#define NODE_SCRIPT_ID 64
#define NODE_STREAM_CODE 8
#define NODE_CODE_ALIGNMENT 64

/* A string's type is a set of bits. */
#define NODE_FIRST_NONSTRING 128
#define NODE_STRING_FORM 7
#define NODE_STRING_ONE_BYTE 8
#define NODE_STRING_UNCACHED 16

enum node_string_form {
	NODE_SEQUENTIAL = 0,
	NODE_CONS = 1,
	NODE_EXTERNAL = 2,
	NODE_SLICED = 3,
	NODE_THIN = 5,
};

struct node_string {
	__u64 map;
	__u32 hash, length;
	__u64 first;  /* or the string that it stands for, or is a slice of */
	__u64 second; /* or where the slice begins, or an external string's characters */
};

#define NODE_BYTECODES 224

/* What Node.js keeps in the `data` of a struct jit_layout. */
struct __attribute__((may_alias)) node_layout {
	__u64 salt; /* tells its frames from those of other processes */
	/* V8's builtins in the file, and their first word; or 0. */
	__u64 builtins, builtins_bytes, builtins_word;

	__u16 script_type, debug_info_type, scope_type, bytecode_type, bytes_type;
	__u16 stream_type; /* of the object that has machine code in it */

	__u8 function_shared;
	__u8 shared_scope, shared_script, shared_id;
	__u8 scope_locals;
	__u8 scope_start; /* 0 if the function's place in the source comes after its names */
	__u8 bytecode_positions, bytecode_bytes;
	__u8 stream_bytes;
	__u8 stream_is_code; /* before V8 11 one object is both */
	__u8 code_data, code_kind, code_size;
	__u8 regexp_kind, baseline_kind; /* optimised code has the kinds above that */
	__u8 deopt_literals, deopt_id, deopt_shared, deopt_inlinings, deopt_exits;
	__u8 wraps_shared, maglev_lacks_positions;
	__u8 position_flags; /* the low bits of each step in a table of positions */
	__u8 wasm_frame;

	/* Each has its size in the low four bits, and above them how many operands can be wide. */
	__u8 bytecode_sizes[NODE_BYTECODES];
};

_Static_assert(sizeof(struct node_layout) <= sizeof(((struct jit_layout *)0)->data), "too large");

UNWIND_INLINE const struct node_layout *node_layout_of(const struct jit_walk *jit)
{
	return (const void *)jit->layout.data;
}

#define NODE_MAX_SCOPES 24
#define NODE_TEXT_BYTES 512 /* a longer piece of a name is cut */
#define NODE_RECORD_WORDS 1024

enum node_piece_kind {
	NODE_NAME,
	NODE_INFERRED_NAME, /* of an anonymous function, from what it is assigned to */
	NODE_FILE,
	NODE_SCOPE,
};

/* Its bytes follow, padded to whole words. A text can have many pieces. */
struct __attribute__((may_alias)) node_piece {
	__u32 n_bytes;
	__u16 kind;
	__u8 is_utf16;
	__u8 is_lost;
};

#define NODE_NO_OFFSET (-1)

/* One function of a frame. The pieces of its texts follow it. */
struct __attribute__((may_alias)) node_scope {
	struct node_piece head;
	__u64 script;
	__u32 script_id;
	__s32 first_line;	    /* of the script, from 0 */
	__s32 offset, start_offset; /* in its source, of this place and of the function */
};

/* A frame's scopes, the innermost first. A regular expression has none. */
struct node_record {
	struct record_interpreted head;
	__u32 pid, tid;
	__u64 n_words;
	__u64 words[NODE_RECORD_WORDS + 1 + NODE_TEXT_BYTES / 8];
};

/* The words below a frame pointer. Only unoptimised frames have the first two. */
struct node_frame {
	__u64 bytecode_offset, bytecode;
	__u64 n_arguments, function;
	__u64 context; /* or a small integer, the type of a frame that is no function's */
};

/* What a SharedFunctionInfo leads to. */
struct node_function {
	__u64 shared, script;
	__u32 id, script_id;
};

enum node_tier {
	NODE_UNPLACED, /* only the function is known */
	NODE_INTERPRETED,
	NODE_BASELINE,
	NODE_OPTIMISED,
};

#define NODE_TOP_WORDS 20
#define NODE_HINTS 4096
#define NODE_PENDING_STRINGS 16

struct node_state {
	struct node_frame frame;
	__u64 fp, pc;
	__u64 top[NODE_TOP_WORDS]; /* of the stack */
	bool leaf_is_frameless;	   /* and is a builtin, as the handler of a bytecode is */
	struct node_function function;
	__u32 tier;
	__s32 offset; /* in the machine code or the bytecode */

	/* The object that has the frame's machine code, and the one that describes it. */
	__u64 stream, lowest_stream, code, code_data;
	__u32 code_kind;
	/* How far before an address its code began. Each is checked, so they may be garbage. */
	__u16 hints[NODE_HINTS];

	/* For reading a table. */
	__u64 at, end, next_position, position;
	__s64 next_offset;
	__u32 bytecode_at, bytecode_found;
	struct node_safepoint {
		__u32 first_exit, offset_bits, number_bits; /* the same for all of a table */
		__u32 call, number;
	} safepoint;
	bool is_found, has_failed;

	/* For naming a frame. */
	__u64 outermost;
	__u32 n_scopes, n_pending;
	struct node_pending {
		__u64 string;
		__u32 first, length;
		__u32 kind;
	} pending[NODE_PENDING_STRINGS];
	struct node_string string;
	struct node_record record;
};

UNWIND_INLINE bool node_read(const struct jit_walk *jit, __u64 address, void *ret, __u32 size_bytes)
{
	return runtime_read((void *)jit->env, address, ret, size_bytes);
}

/* Returns 0 if it cannot be read. */
UNWIND_INLINE __u64 node_word(const struct jit_walk *jit, __u64 address)
{
	__u64 value;

	return node_read(jit, address, &value, sizeof(value)) ? value : 0;
}

/* A pointer to an object is its address plus 1. A small integer is in a word's upper half. */
UNWIND_INLINE bool node_is_object(__u64 word)
{
	return (word & (~0ULL << 47 | 7)) == 1;
}

UNWIND_INLINE __s32 node_integer(__u64 word)
{
	return word >> 32;
}

UNWIND_INLINE __u64 node_field(const struct jit_walk *jit, __u64 object, __u64 offset)
{
	return node_word(jit, object - 1 + offset);
}

#define NODE_NO_TYPE 0xffff

/* An object that the collector is moving keeps its fields, but has its new address for a map. */
UNWIND_INLINE __u32 node_type(const struct jit_walk *jit, __u64 object)
{
	__u64 map = node_is_object(object) ? node_field(jit, object, 0) : 0;
	__u16 type;

	if (map && node_is_object(map + 1))
		map = node_word(jit, map);
	return node_is_object(map) && node_read(jit, map - 1 + NODE_MAP_TYPE, &type, sizeof(type)) ?
		       type :
		       NODE_NO_TYPE;
}

/* Sets `function`. Returns false unless it has a script, which builtins do not. */
UNWIND_NOINLINE int node_read_function(struct node_state *state, const struct jit_walk *jit,
				       __u64 shared)
{
	if (!state || !jit || !node_is_object(shared))
		return false;

	const struct node_layout *layout = node_layout_of(jit);
	__u64 script = node_field(jit, shared, layout->shared_script);
	__u32 type = node_type(jit, script);

	/* Before V8 12, a debugger puts its own object in between. */
	if (type == layout->debug_info_type)
		script = node_field(jit, script, NODE_DEBUG_INFO_SCRIPT);
	else if (type != layout->script_type)
		return false;
	state->function.shared = shared;
	state->function.script = script;
	state->function.id = node_field(jit, shared, layout->shared_id - 4) >> 32;
	state->function.script_id = node_integer(node_field(jit, script, NODE_SCRIPT_ID));
	return true;
}

/* A walk begins no new search once it has taken this many steps in all. */
#define NODE_WALK_STEPS 16384

/* Defines NAME_loop(), which calls NAME() until that returns false, at most `limit` times. */
#ifdef __bpf__
struct node_loop {
	struct node_state *state;
	struct jit_walk *jit;
};

#define NODE_LOOP(name, limit)                                                          \
	static long name##_callback(__u32 i, struct node_loop *loop)                    \
	{                                                                               \
		loop->jit->n_steps++;                                                   \
		return loop_verdict(name(loop->state, loop->jit) ^ 1);                  \
	}                                                                               \
	UNWIND_INLINE void name##_loop(struct node_state *state, struct jit_walk *jit)  \
	{                                                                               \
		bpf_loop(limit, name##_callback, &(struct node_loop){ state, jit }, 0); \
	}
#else
#define NODE_LOOP(name, limit)                                                         \
	UNWIND_INLINE void name##_loop(struct node_state *state, struct jit_walk *jit) \
	{                                                                              \
		for (int i = 0; i < (limit) && name(state, jit); i++)                  \
			jit->n_steps++;                                                \
	}
#endif
