#include "exporter/runtimes/go/goroutine_ids.h"

#include "bpf/runtimes/go_labels.h"

static bool read_memory(void *process, __u64 address, void *ret, __u32 size_bytes)
{
	return go_read(process, address, ret, size_bytes);
}

struct trace_ids goroutine_ids_read(struct go_process *process, uint64_t goroutine)
{
	struct runtime_env env = { .read = read_memory, .context = process };
	struct label_walk walk = { .env = (uintptr_t)&env, .source.data = process->layout.labels };
	struct trace_ids ids = {};

	if (process->layout.labels)
		go_read_goroutine_labels(&walk, goroutine);
	for (uint64_t i = 0; i < walk.record.n_labels; i++) {
		const struct program_label *label = &walk.record.labels[i];
		g_autofree char *key = g_strndup(label->key, sizeof(label->key));
		g_autofree char *value = g_strndup(label->value, sizeof(label->value));

		trace_ids_take(&ids, key, value);
	}
	return ids;
}
