/* Puts a program's own labels on its samples. A stack with no file that has any costs nothing. */
#pragma once

#include "bpf/runtimes/list.h"

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct label_walk);
} label_walks SEC(".maps");

static long labels_hash_word(__u32 i, struct label_walk **ctx)
{
	struct record_labels *record = &(*ctx)->record;
	const __u64 *words = (const __u64 *)record->labels;

	stack_id_add(&record->hash, words[i % (sizeof(record->labels) / 8)]);
	return 0;
}

/* An id lasts for one window, so that the daemon need not keep a set for longer. */
static __always_inline __u64 labels_identify(struct label_walk *walk)
{
	struct control *shared = map_element(&control, 0);
	struct record_labels *record = &walk->record;
	__u64 size_bytes = record->n_labels * sizeof(record->labels[0]);

	if (!shared || !size_bytes)
		return 0;
	record->hash = (struct stack_id){ { settings.seed[0], settings.seed[1] } };
	stack_id_add(&record->hash, shared->window);
	bpf_loop(size_bytes / 8, labels_hash_word, &walk, 0);

	__u64 id = record_labels_id(record), *sent = &shared->sent_labels[id % SENT_LABELS];

	record->header.kind = RECORD_LABELS;
	size_bytes += __builtin_offsetof(struct record_labels, labels);
	barrier_var(size_bytes);
	if (*sent != id && size_bytes <= sizeof(*record) && record_send(record, size_bytes))
		*sent = id;
	return id;
}

#define LABELS_CASE(name)                 \
	case RUNTIME_ID_##name:           \
		name##_read_labels(walk); \
		break;

/* Returns the id of the current thread's labels, or 0 if it has none. */
__noinline __u64 labels_take(const struct label_source *source, __u64 thread_pointer,
			     __u64 g_register)
{
	struct label_walk *walk = map_element(&label_walks, 0);

	if (!walk || !source)
		return 0;
	walk->source = *source;
	walk->thread_pointer = thread_pointer;
	walk->g_register = g_register;
	walk->is_cut = false;
	walk->record.n_labels = 0;
	switch (source->runtime_id) {
		RUNTIMES_WITH_LABELS(LABELS_CASE)
	default:
		break;
	}
	if (walk->is_cut)
		count_limit(LIMIT_PROGRAM_LABELS);
	return labels_identify(walk);
}
