/*
 * The labels that programs set on their own samples. A program can make a new value for each
 * request, so each cgroup gets only so many keys, values and sets in any ten minutes.
 */
#pragma once

#include "bpf/shared/shared.h"
#include "exporter/model/labels.h"

#define PROGRAM_LABELS_MAX_KEYS 32
#define PROGRAM_LABELS_MAX_VALUES 100 /* of one key */
#define PROGRAM_LABELS_MAX_SETS 1000

/* Takes the place of a value that is past a limit. */
#define PROGRAM_LABEL_OTHER "[other]"

struct program_labels;

/* It adds to `*limit_count` whenever it loses a label or a value. */
struct program_labels *program_labels_new(__u64 *limit_count);
void program_labels_free(struct program_labels *labels);
DEFINE_AUTO(struct program_labels, program_labels_free)

/* The record's content comes from the process. */
void program_labels_add(struct program_labels *labels, const struct record_labels *record);

/* Returns a new set: `base` with the labels of the origin, as far as the limits allow. */
struct labels *program_labels_join(struct program_labels *labels, const struct origin *origin,
				   struct labels *base);
/* The same with only the ids of its trace and span, which have no such limits. */
struct labels *program_labels_join_ids(struct program_labels *labels, const struct origin *origin,
				       struct labels *base);

/* A set is forgotten at the second call after its last use. */
void program_labels_end_window(struct program_labels *labels, int64_t now_ns);
