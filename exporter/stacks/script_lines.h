/*
 * Turns offsets in scripts into lines, for a runtime that has the text of its scripts but does not
 * count their lines. Each script is read from its process once. It belongs to the recorder's
 * thread.
 */
#pragma once

#include "exporter/stacks/jit_layouts.h"
#include "exporter/stacks/process_reader.h"

struct script_lines;

struct script_lines *script_lines_new(struct jit_layouts *layouts, int procfs_fd,
				      const struct work_queue_options *queues);
/* Returns false if a read is stuck, and is left behind. */
bool script_lines_free(struct script_lines *lines);

struct line_finder script_lines_finder(struct script_lines *lines);
