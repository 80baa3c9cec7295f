/* Runs the daemon's walks on the real host, and keeps those that wait for an unwind table. */
#pragma once

#include "exporter/probes/probes.h"
#include "exporter/stacks/file_cache.h"
#include "exporter/stacks/jit_layouts.h"
#include "exporter/stacks/symbolizer.h"
#include "exporter/stacks/walk.h"

struct walk_tools {
	struct probes *probes;
	struct file_cache *files;
	struct symbolizer *symbolizer;
	struct process_reader *reader;
	struct jit_layouts *layouts;
};

struct walks;

struct walks *walks_new(const struct walk_tools *tools);
void walks_free(struct walks *walks);

/* Takes ownership of the walk. Returns a reference to its trace, which may be filled later. */
struct trace *walks_begin(struct walks *walks, struct walk *walk);

/* Call this when files have finished loading. */
void walks_resume(struct walks *walks);

/* Takes a trace that is still waiting. Returns a new one, unwound with the tables loaded so far. */
struct trace *walks_preview(struct walks *walks, struct trace *trace);
