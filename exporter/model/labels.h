/*
 * A set of labels: keys with values, which say whose sample or event it is. Any key will do. The
 * filters, the store and the formats need no change for a new one. frame.h has the rules for
 * sharing a set, and each producer interns its own, so equal sets are usually at one address.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "exporter/base/cleanup.h"
#include "exporter/model/text.h"

#define LABEL_CGROUP "cgroup"
#define LABEL_NAMESPACE "namespace" /* of its pod */
#define LABEL_POD "pod"
#define LABEL_CONTAINER "container"
#define LABEL_COMM "comm" /* the process's name */
#define LABEL_THREAD "thread"
#define LABEL_REASON "reason"
#define LABEL_PID "pid"
#define LABEL_TID "tid"
#define LABEL_IDLE "idle"	  /* LABEL_TRUE on a wait for work, and absent otherwise */
#define LABEL_DETAIL "detail"	  /* a few words that narrow the reason, such as "row lock" */
#define LABEL_FUNCTION "function" /* of a stall: the innermost frame of the program's own */
/* Of a sample of blame: whose stack it is. Its other labels are those of the thread that waited. */
#define LABEL_CAUSE_CGROUP "cause_cgroup"
#define LABEL_CAUSE_COMM "cause_comm"
#define LABEL_CAUSE_NAMESPACE "cause_namespace"
#define LABEL_CAUSE_POD "cause_pod"
#define LABEL_CAUSE_CONTAINER "cause_container"
/* In lower-case hex. A window keeps the samples that have these apart: see trace_ids.h. */
#define LABEL_TRACE_ID "trace_id"
#define LABEL_SPAN_ID "span_id"
#define LABEL_CORE "core" /* of type=host: a CPU's number */
#define LABEL_AGE "age"	  /* of type=inuse: for how long the memory has been held */
/* Begins the key of each label that a program has set itself. */
#define LABEL_OWN_PREFIX "label."

#define LABEL_TRUE "true"

#define LABELS_MAX 32

/* What is known of a key by which samples can be grouped. */
struct label_key {
	const char *name;
	bool is_number;
	/* It has few values on a host, so a profile that must lose detail keeps it. */
	bool is_coarse;
	const char *when_absent; /* optional: the name of the group of samples that lack it */
};

/* In the order in which a set holds them, before its other keys. The last has no name. */
extern const struct label_key label_keys[];

/* NULL for any other key. */
const struct label_key *label_key_find(const char *name);

/* The key as its program spells it, or NULL unless it is one of those. */
const char *label_own_key(const char *name);

struct label {
	const char *key, *value;
};

struct labels {
	uint64_t hash;
	uint32_t count;
	struct label items[]; /* no value is empty */
};

/*
 * `items` may come in any order. Those whose value is NULL or empty are left out, and so are the
 * later ones of a key that is given twice, and all beyond the first LABELS_MAX.
 */
struct labels *labels_new(const struct label *items, size_t count);
/* The same for a list of { key, value }. */
#define LABELS_NEW(...) \
	labels_new((struct label[]){ __VA_ARGS__ }, G_N_ELEMENTS(((struct label[]){ __VA_ARGS__ })))

/* A copy in which `changes` take the place of their keys. One with no value removes its key. */
struct labels *labels_with(const struct labels *labels, const struct label *changes, size_t count);
#define LABELS_WITH(labels, ...)                             \
	labels_with(labels, (struct label[]){ __VA_ARGS__ }, \
		    G_N_ELEMENTS(((struct label[]){ __VA_ARGS__ })))

struct labels *labels_ref(struct labels *labels);
void labels_unref(struct labels *labels);
guint labels_hash(gconstpointer labels);
gboolean labels_equal(gconstpointer a, gconstpointer b);
DEFINE_AUTO(struct labels, labels_unref)

/* "" if the set lacks that key. */
const char *labels_get(const struct labels *labels, const char *key);
/* 0 if it does. */
uint32_t labels_get_number(const struct labels *labels, const char *key);

/* Spells a number as a label's value. Zero is "", which is no label. */
struct label_number {
	char text[sizeof("4294967295")];
};

struct label_number label_number(uint32_t number);
