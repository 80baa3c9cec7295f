#include "exporter/runtimes/jit_process.h"

#include "exporter/runtimes/procfs.h"

struct slot {
	const struct runtime *runtime;
	struct runtime_process process;
};

struct jit_process {
	struct process_ref ref;
	int procfs_fd;
	unsigned int n_slots;
	struct slot slots[]; /* one for each runtime that symbolizes JIT code */
};

unsigned int jit_process_max_files(void)
{
	unsigned int n = 0;

	for (const struct runtime *const *runtime = runtimes; *runtime; runtime++)
		n += (*runtime)->symbolize_jit_code ? RUNTIME_PROCESS_FILES : 0;
	return n;
}

struct jit_process *jit_process_new(int procfs_fd, const struct process_ref *ref, uint64_t serial)
{
	unsigned int n_files = jit_process_max_files();
	struct jit_process *process =
		g_malloc0(sizeof(*process) + n_files / RUNTIME_PROCESS_FILES * sizeof(struct slot));
	uint64_t key = serial * n_files;

	process->ref = *ref;
	process->procfs_fd = procfs_fd;
	for (const struct runtime *const *runtime = runtimes; *runtime; runtime++) {
		if (!(*runtime)->symbolize_jit_code)
			continue;

		struct slot *slot = &process->slots[process->n_slots++];

		slot->runtime = *runtime;
		slot->process.ref = &process->ref;
		slot->process.procfs_fd = procfs_fd;
		for (int file = 0; file < RUNTIME_PROCESS_FILES; file++) {
			slot->process.fds[file] = -1;
			slot->process.keys[file] = key++;
		}
	}
	return process;
}

void jit_process_free(struct jit_process *process)
{
	jit_process_close_files(process);
	for (unsigned int i = 0; i < process->n_slots; i++)
		if (process->slots[i].process.state)
			process->slots[i].runtime->free_process_state(
				process->slots[i].process.state);
	g_free(process);
}

static gboolean move_if_symbolized(gpointer address, gpointer frame, gpointer symbolized)
{
	if (frame)
		g_hash_table_insert(symbolized, address, frame);
	return frame != NULL;
}

bool jit_process_symbolize(struct jit_process *process, struct worker *worker, GHashTable *frames)
{
	AUTO_CLOSE int process_fd = procfs_open_process(process->procfs_fd, &process->ref);
	g_autoptr(GHashTable) symbolized = g_hash_table_new(NULL, NULL);

	/* Each runtime sees only the addresses that those before it did not know. */
	for (unsigned int i = 0; i < process->n_slots && g_hash_table_size(frames); i++) {
		struct slot *slot = &process->slots[i];

		slot->process.process_fd = process_fd;
		slot->runtime->symbolize_jit_code(&slot->process, worker, frames);
		if (i + 1 < process->n_slots)
			g_hash_table_foreach_steal(frames, move_if_symbolized, symbolized);
	}
	g_hash_table_foreach_steal(symbolized, move_if_symbolized, frames);
	return process_fd >= 0;
}

bool jit_process_has_open_files(const struct jit_process *process)
{
	for (unsigned int i = 0; i < process->n_slots; i++)
		for (int file = 0; file < RUNTIME_PROCESS_FILES; file++)
			if (process->slots[i].process.fds[file] >= 0)
				return true;
	return false;
}

void jit_process_close_files(struct jit_process *process)
{
	for (unsigned int i = 0; i < process->n_slots; i++)
		for (int file = 0; file < RUNTIME_PROCESS_FILES; file++)
			fd_clear(&process->slots[i].process.fds[file]);
}

void jit_process_list_keys(const struct jit_process *process, GArray *keys)
{
	for (unsigned int i = 0; i < process->n_slots; i++)
		g_array_append_vals(keys, process->slots[i].process.keys, RUNTIME_PROCESS_FILES);
}
