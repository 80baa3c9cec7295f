/*
 * The files of a store. A block is named NUMBER-START.STATE.db, and numbers count up, whatever the
 * clock does. One thread changes a directory, and any may call the functions that say so.
 */
#pragma once

#include <stdatomic.h>

#include "exporter/sinks/store/rollup.h"

/* Windows that follow each other with no gap. */
struct block {
	uint64_t number;
	char stem[40]; /* NUMBER-START */
	enum block_state state;
	struct span span;
	int64_t bytes; /* with its log */
	bool damaged;  /* a reader found it so */
};

struct directory {
	char *path;
	bool read_only;
	int fd; /* holds the lock against other daemons; -1 while closed */
	uint64_t last_number;

	GMutex lock;	/* taken to change `blocks`, and by other threads; never held over I/O */
	GArray *blocks; /* struct block, in the order of their numbers */

	_Atomic int64_t bytes; /* of every file, as last measured */
	_Atomic uint64_t n_damaged;
};

struct directory *directory_new(const char *path, bool read_only);
void directory_free(struct directory *directory);

/*
 * Finds the blocks, and unless it is read-only, creates and locks the directory and tidies up after
 * a crash. Fails, having touched nothing, with -EBUSY if it is held or -EPROTO if it is newer.
 */
int directory_open(struct directory *directory, struct error *err);
/* False before it is opened, and once its path no longer leads to it. */
bool directory_is_open(const struct directory *directory);

/* Brings every `bytes` up to date, and forgets the blocks that someone has deleted. */
void directory_measure(struct directory *directory);

static inline struct block *directory_block(const struct directory *directory, guint index)
{
	return &g_array_index(directory->blocks, struct block, index);
}

/* Appends an empty block. */
int directory_add(struct directory *directory, int64_t start_ns, struct error *err);
/* Notes that a window has been written to the last block, and measures that block again. */
void directory_extend_last(struct directory *directory, struct span span);
/* Replaces a block with what `state` keeps of it. */
int directory_thin(struct directory *directory, guint index, enum block_state state,
		   const GArray *pins, struct error *err);
int directory_remove(struct directory *directory, guint index, struct error *err);
/* Renames a file, and its log, out of the way. */
void directory_set_aside(struct directory *directory, const char *path, const char *cause);
void directory_set_block_aside(struct directory *directory, guint index, const char *cause);

/* Any thread. */
char *directory_block_path(const struct directory *directory, const struct block *block);
GArray *directory_copy_blocks(struct directory *directory);
void directory_mark_damaged(struct directory *directory, const struct block *block);
