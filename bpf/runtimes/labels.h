/*
 * The interface for the code that reads the labels which a program has set on its running thread.
 * For a runtime NAME that list.h has among RUNTIMES_WITH_LABELS, bpf/runtimes/NAME_labels.h
 *defines:
 *
 *   void NAME_read_labels(struct label_walk *walk)
 *	Calls runtime_add_label() for each, and sets `is_cut` if it leaves any out.
 */
#pragma once

#include "bpf/runtimes/step.h"

struct label_walk {
	__u64 env;
	struct label_source source; /* of the first such file in the stack; may have no runtime */
	__u64 thread_pointer;
	__u64 g_register; /* the thread's UNWIND_G */
	bool is_cut;
	struct record_labels record;
};

UNWIND_INLINE bool runtime_read_text(void *env, __u64 address, __u64 length, char *ret,
				     __u64 max_bytes)
{
	if (length > max_bytes)
		length = max_bytes;
	UNWIND_BARRIER_VAR(length);
	return length <= max_bytes && runtime_read(env, address, ret, length);
}

/* Returns whether it could. A text that is too long is cut. */
UNWIND_INLINE bool runtime_add_label(struct label_walk *walk, __u64 key, __u64 key_bytes,
				     __u64 value, __u64 value_bytes)
{
	struct program_label *label =
		&walk->record.labels[walk->record.n_labels % MAX_PROGRAM_LABELS];

	__builtin_memset(label, 0, sizeof(*label));
	if (!runtime_read_text((void *)walk->env, key, key_bytes, label->key, sizeof(label->key)) ||
	    !runtime_read_text((void *)walk->env, value, value_bytes, label->value,
			       sizeof(label->value)))
		return false;
	walk->record.n_labels++;
	return true;
}
