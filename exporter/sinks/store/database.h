/*
 * One connection to one block's SQLite file. The first failure sticks: every later call does
 * nothing, so a caller checks once, with database_check(), after a run of them.
 */
#pragma once

#include <cpulens/collector.h>
#include <glib.h>
#include <sqlite3.h>
#include <zstd.h>

#include "exporter/base/cleanup.h"

/*
 * Rises only when an earlier release could misread a file. A new table or column does not do that.
 */
#define STORE_FORMAT 1
#define DATABASE_PAGE_BYTES 2048

enum database_mode {
	DATABASE_PEEK, /* reads the file alone: takes no lock, creates nothing, ignores its log */
	DATABASE_READ,
	DATABASE_WRITE,
};

struct database {
	sqlite3 *handle;
	char *path;
	GHashTable *statements;
	/* Each is made when the first blob needs it. */
	ZSTD_CCtx *compressor;
	ZSTD_DCtx *decompressor;
	/* -EBADMSG if the file is damaged, -EPROTO if its format is newer, or another errno. */
	int error;
	struct error err;
};

/* Makes an empty file that only its owner can read. SQLite gives its log the same mode. */
int create_private(const char *path, struct error *err);
/* Makes a block with empty tables. Not atomic. */
int database_create(const char *path, struct error *err);

/* Never fails, but the connection may have an error from the start. */
struct database *database_open(const char *path, enum database_mode mode);
void database_close(struct database *database);
DEFINE_AUTO(struct database, database_close)

int database_check(const struct database *database, struct error *err);
/* Marks the file as damaged, for content that is wrong although SQLite could read it. */
void database_set_damaged(struct database *database, const char *what);

/*
 * Binds integers to the first parameters. `sql` is a literal: statements are cached by its address.
 */
#define database_start(database, sql, ...)                                          \
	database_start_with((database), (sql), (int64_t[]){ 0, ##__VA_ARGS__ } + 1, \
			    G_N_ELEMENTS(((int64_t[]){ 0, ##__VA_ARGS__ })) - 1)
sqlite3_stmt *database_start_with(struct database *database, const char *sql, const int64_t *values,
				  int n_values);
/* Returns whether there is a row. */
bool database_step(struct database *database, sqlite3_stmt *statement);
/* Runs a statement that gives no rows, and lets go of its parameters. */
void database_finish(struct database *database, sqlite3_stmt *statement);

void database_run(struct database *database, const char *sql);
/* The first column of the first row, or 0. */
int64_t database_number(struct database *database, const char *sql);
