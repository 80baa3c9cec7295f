#!/bin/bash
# perl_layouts.sh CORE_DIRECTORY...
# Fails if the headers of one of these Perls disagree with bpf/runtimes/perl_layout.h, on x86-64 or
# on arm64. Nothing that is compiled here is run.
set -euo pipefail

root=$(dirname "$0")/../../..

checks() {
	cat <<'END'
#include "config.h"
#undef I_XLOCALE /* its builder's libc had that header */
#undef I_CRYPT
#undef HAS_CRYPT_R
#include "EXTERN.h"
#include "perl.h"
#include "bpf/runtimes/perl_layout.h"

#define SAME(ours, theirs) _Static_assert((ours) == (theirs), #ours)
#define FIELD(ours, field, theirs, member) SAME(offsetof(struct ours, field), offsetof(theirs, member))
#define FROM_STACK_INFO(member) \
	((long)offsetof(PerlInterpreter, member) - (long)offsetof(PerlInterpreter, Icurstackinfo))

#ifdef MULTIPLICITY
SAME(PERL_INTERPRETER_OP, offsetof(PerlInterpreter, Iop));
SAME(PERL_STATEMENT_FROM_STACK_INFO, FROM_STACK_INFO(Icurcop));
SAME(PERL_STACK_FROM_STACK_INFO, FROM_STACK_INFO(Icurstack));
#endif

FIELD(perl_stack_info, stack, PERL_SI, si_stack);
FIELD(perl_stack_info, contexts, PERL_SI, si_cxstack);
FIELD(perl_stack_info, previous, PERL_SI, si_prev);
FIELD(perl_stack_info, top_call, PERL_SI, si_cxsubix);
FIELD(perl_stack_info, type, PERL_SI, si_type);
SAME(PERL_STACK_SORT, PERLSI_SORT);

FIELD(perl_context, type, PERL_CONTEXT, cx_type);
FIELD(perl_context, statement, PERL_CONTEXT, blk_oldcop);
FIELD(perl_context, return_op, PERL_CONTEXT, blk_sub.retop);
FIELD(perl_context, return_op, PERL_CONTEXT, blk_eval.retop);
FIELD(perl_context, previous_call, PERL_CONTEXT, blk_sub.old_cxsubix);
FIELD(perl_context, previous_call, PERL_CONTEXT, blk_eval.old_cxsubix);
FIELD(perl_context, sub, PERL_CONTEXT, blk_sub.cv);
FIELD(perl_context, sub, PERL_CONTEXT, blk_format.cv);
SAME(PERL_CONTEXT_BYTES, sizeof(PERL_CONTEXT));
SAME(PERL_CONTEXT_TYPE_MASK, CXTYPEMASK);
SAME(PERL_CONTEXT_SUB, CXt_SUB);
SAME(PERL_CONTEXT_FORMAT, CXt_FORMAT);
SAME(PERL_CONTEXT_EVAL, CXt_EVAL);
SAME(PERL_EVAL_OF_STRING, CXp_REAL);
SAME(PERL_EVAL_OF_BLOCK, CXp_TRYBLOCK);
SAME(PERL_SUB_IS_FAKE, CXp_SUB_RE_FAKE);

SAME(PERL_STATEMENT_LINE, offsetof(COP, cop_line));
#ifdef USE_ITHREADS
SAME(PERL_STATEMENT_FILE, offsetof(COP, cop_file));
#else
SAME(PERL_STATEMENT_FILE, offsetof(COP, cop_filegv));
#endif

FIELD(perl_value, body, SV, sv_any);
FIELD(perl_value, flags, SV, sv_flags);
FIELD(perl_value, array, SV, sv_u.svu_hash);
SAME(PERL_TYPE_MASK, SVTYPEMASK);
SAME(PERL_TYPE_SUB, SVt_PVCV);
SAME(PERL_TYPE_FORMAT, SVt_PVFM);

FIELD(perl_sub, package, XPVCV, xcv_stash);
FIELD(perl_sub, glob, XPVCV, xcv_gv_u);
FIELD(perl_sub, flags, XPVCV, xcv_flags);
SAME(PERL_SUB_IS_NAMED, CVf_NAMED);
SAME(PERL_GLOB_NAME, offsetof(XPVGV, xiv_u.xivu_namehek));
SAME(PERL_GLOB_PACKAGE, offsetof(XPVGV, xnv_u.xgv_stash));
SAME(PERL_KEY_TEXT, offsetof(HEK, hek_key));

#ifdef SVphv_HasAUX
SAME(PERL_HASH_HAS_AUX, SVphv_HasAUX);
#else
SAME(PERL_HASH_HAS_AUX, SVf_OOK);
#endif
#if PERL_VERSION >= PERL_AUX_MOVED_IN
SAME(PERL_HASH_BODY_BYTES, offsetof(struct xpvhv_with_aux, xhv_aux));
#endif
SAME(PERL_HASH_LAST_BUCKET, offsetof(XPVHV, xhv_max));
SAME(PERL_AUX_NAME, offsetof(struct xpvhv_aux, xhv_name_u));
SAME(PERL_AUX_N_NAMES, offsetof(struct xpvhv_aux, xhv_name_count));
END
}

for headers; do
	for machine in x86_64 aarch64; do
		checks | "$machine-linux-gnu-gcc" -D_GNU_SOURCE -D_REENTRANT -fsyntax-only -I "$root" \
			-I "$headers" -x c -
	done
done
