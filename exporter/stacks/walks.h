/* The walks that the daemon has begun, until each has the tables that it needs. */
#pragma once

#include "exporter/stacks/namer.h"
#include "exporter/stacks/walk.h"

struct walks;

struct walks *walks_new(const struct walk_tools *tools, struct namer *namer);
void walks_free(struct walks *walks);

/* Takes over the walk. Returns a reference to its trace, which may be filled only later. */
struct trace *walks_begin(struct walks *walks, struct walk *walk);

/* Call it when files have finished loading. */
void walks_resume(struct walks *walks);

/* Fills a trace that is still waiting, as far as the tables at hand allow. */
void walks_cut_short(struct walks *walks, struct trace *trace);
