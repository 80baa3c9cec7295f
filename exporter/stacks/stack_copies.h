/*
 * When a probe lacks an unwind table, it copies the thread's stack for the daemon to unwind. This
 * reassembles each copy from its records in the ring buffer.
 */
#pragma once

#include "exporter/stacks/walk.h"

struct stack_copy {
	struct origin origin;
	struct parts parts;
	struct walk *walk;
};

struct stack_copies;

struct stack_copies *stack_copies_new(void);
void stack_copies_free(struct stack_copies *copies);

/* Takes any RECORD_COPY_*. Returns true if a copy is complete; the caller then owns its walk. */
bool stack_copies_add(struct stack_copies *copies, const struct record *record,
		      struct stack_copy *ret);
