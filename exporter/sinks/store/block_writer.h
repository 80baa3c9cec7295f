/* Appends windows to a new block. After any failure a writer is only good for freeing. */
#pragma once

#include <cpulens/collector.h>

#include "exporter/model/window.h"

struct block_writer;

/* `path` has come from database_create(). It is full at `full_bytes`, or some way before. */
struct block_writer *block_writer_new(const char *path, int64_t full_bytes);
/* Drops what has not been committed. */
void block_writer_free(struct block_writer *writer);

/*
 * Prepares a window in memory, and says by how much the block's files can grow when it is
 * committed. Each window must start where the last one ended.
 */
int block_writer_stage(struct block_writer *writer, const struct window *window, int64_t *ret_bytes,
		       struct error *err);
int block_writer_commit(struct block_writer *writer, struct error *err);

/*
 * Whether the block is large enough, or the writer's index of it has taken all the memory it may.
 */
bool block_writer_is_full(const struct block_writer *writer);
