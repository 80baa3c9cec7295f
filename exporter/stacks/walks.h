/* The walks that the daemon has begun, until each has the tables that it needs. */
#pragma once

#include "exporter/stacks/walk.h"

struct walks;

struct walks *walks_new(const struct walk_tools *tools);
void walks_free(struct walks *walks);

/* Takes over the walk. Returns a reference to its trace, which may be filled only later. */
struct trace *walks_begin(struct walks *walks, struct walk *walk);

/* Call it when files have finished loading. */
void walks_resume(struct walks *walks);

/* For a trace that is still waiting: returns a new one, as far as the tables at hand lead. */
struct trace *walks_preview(struct walks *walks, struct trace *trace);
