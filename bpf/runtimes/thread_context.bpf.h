/*
 * Reads the span that a thread has published as OpenTelemetry's thread context (OTEP 4947). Its ids
 * reach the daemon as two labels, just as those of a Go program do.
 */
#pragma once

#include "bpf/runtimes/labels.bpf.h"

struct thread_context {
	__u8 trace_id[16], span_id[8];
	__u8 valid;
};

static __always_inline __u64 user_word(__u64 address)
{
	__u64 word;

	user_read(&word, sizeof(word), address);
	return word;
}

static __always_inline __u64 thread_context_address(const struct thread_context_place *place,
						    __u64 tls)
{
	if (!place->module)
		return user_word(tls + place->offset);

	__u64 vector = user_word(tls + place->vector_offset);

	/* glibc grows a thread's vector, and makes a block, only when that thread needs it. */
	if (user_word(vector - place->length_offset) < place->module)
		return 0;

	__u64 block = user_word(vector + (__u64)place->module * place->entry_bytes);

	return (__s64)block > 0 ? user_word(block + place->offset) : 0;
}

/* Has no branch, which the verifier would follow both ways for each digit. */
static __always_inline char hex_digit(__u32 value)
{
	return '0' + value + (value + 6) / 16 * ('a' - '0' - 10);
}

static __always_inline void hex_write(char *ret, const __u8 *bytes, int n_bytes)
{
	for (int i = 0; i < n_bytes; i++) {
		*ret++ = hex_digit(bytes[i] >> 4);
		*ret++ = hex_digit(bytes[i] & 15);
	}
}

/* Returns the id of the current thread's labels, or 0 if it is in no span. */
__noinline __u64 thread_context_take(__u32 pid, __u64 tls)
{
	const struct thread_context_place *place = bpf_map_lookup_elem(&thread_contexts, &pid);
	struct label_walk *walk = map_element(&label_walks, 0);
	struct thread_context context;

	if (!place || !walk || place->start_stack != bpf_get_current_task_btf()->mm->start_stack ||
	    !user_read(&context, sizeof(context), thread_context_address(place, tls)) ||
	    context.valid != 1)
		return 0;

	struct program_label *labels = walk->record.labels;

	/* Newer compilers would call memset(), which BPF lacks. */
	for (unsigned int i = 0; i < 2 * sizeof(*labels) / sizeof(__u64); i++)
		((volatile __u64 *)labels)[i] = 0;
	__builtin_memcpy(labels[0].key, "trace_id", sizeof("trace_id"));
	__builtin_memcpy(labels[1].key, "span_id", sizeof("span_id"));
	hex_write(labels[0].value, context.trace_id, sizeof(context.trace_id));
	hex_write(labels[1].value, context.span_id, sizeof(context.span_id));
	walk->record.n_labels = 2;
	return labels_identify(walk);
}
