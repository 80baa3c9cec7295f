/* Puts together the records of the samples that the probes left for the daemon to finish. */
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

/*
 * Takes any RECORD_COPY_*. Returns true when it completes a copy, whose walk is then the caller's.
 */
bool stack_copies_add(struct stack_copies *copies, const struct record *record,
		      struct stack_copy *ret);
