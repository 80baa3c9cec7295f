/*
 * Finds out which processes have a runtime that unwinds its own JIT code, and gives the probes
 * their layouts. A process is examined on a work queue, once a walk has met its JIT code.
 */
#pragma once

#include "bpf/shared/shared.h"
#include "exporter/probes/probes.h"
#include "exporter/worker/work_queue.h"

struct jit_layouts;

struct jit_layouts *jit_layouts_new(struct probes *probes, int procfs_fd,
				    const struct work_queue_options *queues);
/* Returns false if a job is stuck. That job and its memory are then left behind. */
bool jit_layouts_free(struct jit_layouts *layouts);

/* Returns NULL if the process has none so far, and starts to examine it if that is due. */
const struct jit_layout *jit_layouts_find(struct jit_layouts *layouts,
					  const struct process_ref *ref);
/* The latest process with that pid that has a layout, or NULL. It may have exited. */
const struct jit_layout *jit_layouts_of_pid(const struct jit_layouts *layouts, uint32_t pid,
					    struct process_ref *ret_ref);
/* Has its layout read again within a minute. The probes then name all its frames afresh. */
void jit_layouts_renew(struct jit_layouts *layouts, uint32_t pid);
/* Whether its first examination is under way. */
bool jit_layouts_expects(struct jit_layouts *layouts, const struct process_ref *ref);

/* Returns whether any examination has ended since the last call. */
bool jit_layouts_progress(struct jit_layouts *layouts);
/* Forgets the processes that have exited. */
void jit_layouts_tick(struct jit_layouts *layouts);
