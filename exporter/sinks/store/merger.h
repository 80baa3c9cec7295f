/*
 * Adds windows of one block to a profile. They are summed by series first. Then the series, nodes
 * and frames that have come up are looked up once each, in the order of their tables, so the
 * dictionary passes through a few kilobytes of memory.
 */
#pragma once

#include "exporter/model/profile.h"
#include "exporter/sinks/store/dictionary.h"

struct merger;

struct merger *merger_new(struct dictionary *dictionary, struct profile *profile);
void merger_free(struct merger *merger);
DEFINE_AUTO(struct merger, merger_free)

void merger_add_window(struct merger *merger, int64_t rowid, struct span span);
/* Hands the profile the windows added so far: all of them or, if the database fails, none. */
void merger_flush(struct merger *merger);
