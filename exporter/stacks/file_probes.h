/* Everything that the file cache and its pins need from the BPF probes. */
#pragma once

#include <stdint.h>

#include "bpf/shared/shared.h"

struct file;

struct file_probes {
	/* Returns false if the task has gone, or has no code at `address`. */
	bool (*find_mapping)(struct file_probes *probes, const struct task_ref *task,
			     uint64_t address, struct mapping *ret);

	/* Asks for one RECORD_FILE_USER, from the next sample in the file outside that cgroup. */
	void (*request_user)(struct file_probes *probes, uint64_t key, uint64_t except_cgroup_id);
	void (*cancel_request)(struct file_probes *probes, uint64_t key);

	/* These give the probes a file's unwind table, and take it away. Both take effect later. */
	void (*add_table)(struct file_probes *probes, struct file *file);
	void (*remove_table)(struct file_probes *probes, uint64_t key);

	void (*count_limit)(struct file_probes *probes, enum limit limit);
};
