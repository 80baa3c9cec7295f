/*
 * The daemon keeps a file open only while it knows of a process that maps it. When that process
 * ends, the daemon lists the file in `wanted_files`, and the next sample through the file tells it
 * of another. See exporter/stacks/file_pins.h.
 */
#pragma once

#include "bpf/capture/thread_state.bpf.h"

/* Call this for each mapping of the current thread that a walk meets. */
__noinline int file_user_report(struct unwind_code *code)
{
	if (!code)
		return 0;

	struct task_struct *task = bpf_get_current_task_btf();
	__u64 key = code->key;
	struct wanted_file *wanted = bpf_map_lookup_elem(&wanted_files, &key);

	if (!wanted || wanted->reported || wanted->except_cgroup_id == task_cgroup(task)->kn->id)
		return 0;

	struct record_file_user *record = bpf_ringbuf_reserve(&records, sizeof(*record), 0);

	if (!record)
		return 0;
	wanted->reported = true;
	record->header.kind = RECORD_FILE_USER;
	record->code = *code;
	thread_state_identify(&record->thread, task);
	bpf_ringbuf_submit(record, BPF_RB_FORCE_WAKEUP);
	return 0;
}
