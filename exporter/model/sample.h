/* What one stack did, for one set of labels on one CPU. */
#pragma once

#include "exporter/model/labels.h"
#include "exporter/model/stack.h"

struct sample {
	const char *type; /* the name of a recorded type; static, or from g_intern_string() */
	struct labels *labels;
	struct stack *stack;
	uint64_t count;	  /* samples taken, from which the sampling error follows */
	uint64_t value;	  /* what they stand for, in the type's unit */
	uint64_t objects; /* for a type that counts them; the history has none */
	/* For off-CPU time, where the thread ran next, or last if it is still waiting. */
	uint32_t cpu;
};

/* Returns a copy with references of its own. */
struct sample sample_copy(const struct sample *sample);
void sample_clear(struct sample *sample);

/* An array of samples, which owns the references that they hold. */
GArray *samples_new(void);
/* Appends a copy. */
void samples_append(GArray *samples, const struct sample *sample);

/* A set of samples, in which those that differ only in their amounts are summed. */
GHashTable *sample_sums_new(void);
/* Takes its own references. Returns false rather than hold more than `max` sums. */
bool sample_sums_add(GHashTable *sums, const struct sample *sample, guint max);
/* Appends a copy of each sum. */
void sample_sums_list(GHashTable *sums, GArray *samples);
