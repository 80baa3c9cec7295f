/* Applies the rules of runtimes/wait_rule.h to stacks: the user's, the runtimes', then the native.
 */
#pragma once

#include <cpulens/collector.h>

#include "bpf/shared/reasons.h"
#include "exporter/model/stack.h"
#include "exporter/runtimes/wait_rule.h"

/* Each list is the values of one flag, and ends with NULL. A lock's is PATTERN[=DETAIL]. */
struct user_frames {
	const char *const *idle, *const *work, *const *lock;
};

struct rules;

/* Fails with -EINVAL for a pattern that is empty, or that would match every frame. */
int rules_new(const struct user_frames *frames, struct rules **ret, struct error *err);
void rules_free(struct rules *rules);
DEFINE_AUTO(struct rules, rules_free)

/* What a stack says about its wait. */
struct stack_meaning {
	const struct wait_rule *rule; /* never NULL: without a match, its role is ROLE_UNKNOWN */
	const char *function;	      /* the innermost of the program's own, or NULL */
};

/* Results are cached by stack. `function` is valid until the next call. */
struct stack_meaning rules_match(struct rules *rules, struct stack *stack);

/* How far a function is the program's own. One that is more so makes a better name for a cause. */
enum ownership {
	OWNED_BY_NOBODY,  /* a native library's, the kernel's, or it has no symbol */
	OWNED_BY_RUNTIME, /* in a language's standard library */
	OWNED_NATIVE,
	OWNED_INTERPRETED,
};

enum ownership rules_ownership(const struct rules *rules, const struct frame *frame,
			       const struct frame_line *line);

/*
 * Whether a function is a language's runtime or standard library, in a stack that has the frame
 * `beside`. That matters for the native code of some interpreters.
 */
bool rules_is_runtime(const struct rules *rules, const struct frame *frame,
		      const struct frame_line *line, const struct frame *beside);

/* Rules say nothing of a thread that wants a CPU, a page or a disk, whatever it was doing. */
static inline bool rules_apply(enum wait_reason reason)
{
	return reason == REASON_LOCK || reason == REASON_GC || !(STALL_REASONS >> reason & 1);
}

/* What becomes of the reason that the probes gave a wait, if `rule` matched its stack. */
enum wait_reason rule_reason(const struct wait_rule *rule, enum wait_reason reason);

/* The label `detail` of a wait in `stack`, or NULL. `rule` is what matched that stack. */
const char *wait_detail(enum wait_reason reason, const struct wait_rule *rule,
			const struct stack *stack);
