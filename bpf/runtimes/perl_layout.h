/*
 * Where Perl keeps what perl.h reads. It is the same in every version that we know, which
 * perl_layouts.sh checks against their headers.
 */
#pragma once

#include <linux/types.h>

/* The fields of a PerlInterpreter. Only the place of PL_curstackinfo differs between builds. */
#define PERL_INTERPRETER_OP 8
#define PERL_STATEMENT_FROM_STACK_INFO (-16)
#define PERL_STACK_FROM_STACK_INFO (-8)

/* The start of a PERL_SI. Magic, sorts, signal handlers and the like each push a new one. */
struct perl_stack_info {
	__u64 stack, contexts, previous, next;
	__s32 top, max;
	__s32 top_call; /* the innermost context that is a sub, a format or an eval, or -1 */
	__s32 type;
};

#define PERL_STACK_SORT 3

/* The start of a PERL_CONTEXT of a sub, a format or an eval. */
struct perl_context {
	__u8 type;
	__u64 unused;
	__u64 statement; /* the caller's */
	__u64 unused_too[3];
	__u64 return_op; /* 0 if C made the call */
	__s32 previous_call;
	__u64 pad, sub;
};

#define PERL_CONTEXT_BYTES 104
#define PERL_CONTEXT_TYPE_MASK 0xf
#define PERL_CONTEXT_SUB 9
#define PERL_CONTEXT_FORMAT 10
#define PERL_CONTEXT_EVAL 11
#define PERL_EVAL_OF_STRING 0x20
#define PERL_EVAL_OF_BLOCK 0x40
#define PERL_SUB_IS_FAKE 0x80 /* a code block of a regular expression, in the current sub */

/* Of a COP. The file is a string with threads, and otherwise a glob whose name is _<FILE. */
#define PERL_STATEMENT_LINE 36
#define PERL_STATEMENT_FILE 48

/* The head of any SV. */
struct perl_value {
	__u64 body;
	__u32 references, flags;
	__u64 array;
};

#define PERL_TYPE_MASK 0xff
#define PERL_TYPE_SUB 13
#define PERL_TYPE_FORMAT 14
#define PERL_HASH_HAS_AUX 0x02000000

/* An XPVCV. */
struct perl_sub {
	__u64 unused[4], package, unused_too[2];
	__u64 glob; /* or with PERL_SUB_IS_NAMED its name, a HEK */
	__u64 unused_three[3];
	__u32 sequence, flags;
};

#define PERL_SUB_IS_NAMED 0x8000

#define PERL_GLOB_NAME 32
#define PERL_GLOB_PACKAGE 40
#define PERL_KEY_TEXT 8

/* A hash's `struct xpvhv_aux` follows its body from 5.36, and before that its buckets. */
#define PERL_AUX_MOVED_IN 36
#define PERL_HASH_BODY_BYTES 32
#define PERL_HASH_LAST_BUCKET 24
#define PERL_AUX_NAME 0
#define PERL_AUX_N_NAMES 28

/* What Perl keeps in the `data` of a struct interpreter. */
struct __attribute__((may_alias)) perl_file_data {
	/* PL_curinterp and PL_thr_key, relative to the eval loop, or 0 if the build lacks them. */
	__u64 main_interpreter, thread_key;
	/* Variables, relative to the interpreter, or to the eval loop in a build that has none. */
	__u64 op, statement, stack, stack_info;
	__u32 version; /* 36 for 5.36 */
};
