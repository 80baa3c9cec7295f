/* The layout of Ruby's structures, and the state of a walk through them. A part of ruby.h. */
#pragma once

#include "bpf/runtimes/step.h"

#define RUBY_TEXT_BYTES 256 /* a longer name or path keeps its end */

/* An object's first word has its type, and flags that depend on the type. */
#define RUBY_TYPE_MASK 0x1f
#define RUBY_CLASS 0x02
#define RUBY_MODULE 0x03
#define RUBY_STRING 0x05
#define RUBY_ARRAY 0x07
#define RUBY_STRING_IS_APART (1 << 13) /* its bytes are not in the object */
#define RUBY_ARRAY_IS_EMBEDDED (1 << 13)

/* The interpreter's own objects have one type, and a subtype. */
#define RUBY_SUBTYPE_MASK 0xf01f
#define RUBY_SPECIAL_VARIABLES 0x201a
#define RUBY_METHOD_ENTRY 0x601a
#define RUBY_ISEQ 0x701a

/*
 * The offsets of fields in one version's structures, or 0 where it has no such field. Those that
 * all versions share are in the structures below, and ruby_layouts.rb checks them too.
 */
struct ruby_layout {
	__u8 version; /* 34 for 3.4 */
	__u8 thread_context, context_thread, vm_main_thread;
	__u8 frame_bytes;
	__u8 iseq_body, body_label, body_lines;
	__u8 first_line_shift; /* 1 if it is a tagged integer */
	__u8 method_id;
	__u8 singleton_bit, class_name, class_attached, class_variables;
};

/* What Ruby keeps in the `data` of a struct interpreter. */
struct __attribute__((may_alias)) ruby_file_data {
	/* These are relative to the eval loop, or 0 if the file does not tell. */
	__u64 vm;	  /* ruby_current_vm_ptr */
	__u64 symbols;	  /* ruby_global_symbols */
	__u64 tls_module; /* the word that has the file's TLS module id; an executable's is 1 */

	__u32 tls_start, tls_end; /* ruby_current_ec is in this part of the file's TLS */
	__u32 dtv_entry_bytes;	  /* in libc's vector of each module's TLS */
	struct ruby_layout layout;
};

_Static_assert(sizeof(struct ruby_file_data) <= sizeof(((struct interpreter *)0)->data),
	       "too large");

/* The start of an rb_execution_context_t. Its frames grow down from the end of the stack. */
struct ruby_context {
	__u64 stack, stack_words, frame;
};

/* The start of an rb_control_frame_t. */
struct ruby_frame {
	__u64 pc, sp, iseq, self, scope;
};

/* The words of a scope, up to the one that `ep` points to. */
struct ruby_scope {
	__u64 method; /* in a method's own scope; special variables can stand before it */
	__u64 outer;  /* in a block's, with a tag */
	__u64 flags;
};

struct ruby_method_entry {
	__u64 flags, defined_class, definition, called_id, owner;
};

enum ruby_part {
	RUBY_NAME,
	RUBY_FILE,
	RUBY_OWNER,
	RUBY_PARTS,
};

struct ruby_text {
	__u64 size_bytes; /* 0 if the frame has no such part, or it cannot be read */
	/* Zeros follow the text, to the end of its last word. */
	__u64 words[RUBY_TEXT_BYTES / 8 + 1];
};

struct record_ruby {
	struct record_interpreted head;
	__s32 line, first_line;
	__u64 is_singleton; /* the method is the owner's own, and not its instances' */
	struct ruby_text texts[RUBY_PARTS];
};

#define RUBY_HEAD_WORDS 32

/* Working values are kept here and not in locals, which the verifier would track. */
struct ruby_state {
	__u64 env;
	struct ruby_layout layout;
	__u32 phase;
	bool is_c_function, ends_group, is_leaf;
	__u64 symbols;
	__u64 candidate, candidates_end; /* words of TLS that can point to the context */
	__u64 next_frame, frames_end;
	struct ruby_context context;
	struct ruby_frame frame;
	struct ruby_scope scope;
	struct ruby_method_entry method;
	__u64 head[RUBY_HEAD_WORDS]; /* of the object that was fetched last */

	/* The frame's strings, and those that the record has. No object moves during a walk. */
	__u64 wanted[RUBY_PARTS], copied[RUBY_PARTS];
	struct stack_id seed, hashes[RUBY_PARTS];
	struct record_ruby record;
};

UNWIND_INLINE bool ruby_read(const struct ruby_state *state, __u64 address, void *ret,
			     __u32 size_bytes)
{
	return runtime_read((void *)state->env, address, ret, size_bytes);
}

/* Returns 0 if the address cannot be read. */
UNWIND_NOINLINE __u64 ruby_word(const struct ruby_state *state, __u64 address)
{
	__u64 value;

	return state && ruby_read(state, address, &value, sizeof(value)) ? value : 0;
}

/* Returns a word of the fetched object. */
UNWIND_INLINE __u64 ruby_field(const struct ruby_state *state, __u64 offset)
{
	return state->head[offset / 8 % RUBY_HEAD_WORDS];
}

/* Returns the address of an array's elements, or 0 if the object is no array. */
UNWIND_INLINE __u64 ruby_elements(const struct ruby_state *state, __u64 array)
{
	__u64 flags = ruby_word(state, array);

	if ((flags & RUBY_TYPE_MASK) != RUBY_ARRAY)
		return 0;
	return flags & RUBY_ARRAY_IS_EMBEDDED ? array + 16 : ruby_word(state, array + 32);
}
