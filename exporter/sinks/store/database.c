#include "exporter/sinks/store/database.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>

#define APPLICATION_ID 0x4350554c /* "CPUL" */

/* docs/format.md has the blobs. */
#define DICTIONARY_TABLE(name) "CREATE TABLE " name "(first INTEGER PRIMARY KEY, count, entries);"
/* clang-format off */
#define SCHEMA \
	DICTIONARY_TABLE("strings") DICTIONARY_TABLE("frames") DICTIONARY_TABLE("nodes") \
	DICTIONARY_TABLE("labels") DICTIONARY_TABLE("series") \
	"CREATE TABLE windows(level, start_ns, end_ns, types, series, counts, amounts, cpus, shares);" \
	"CREATE INDEX windows_by_time ON windows(level, start_ns, end_ns);" \
	"CREATE TABLE stalls(start_ns INTEGER PRIMARY KEY, end_ns, longest_ns, entries);" \
	"CREATE TABLE spans(start_ns INTEGER PRIMARY KEY, ids, entries);"
/* clang-format on */

static void fail(struct database *database, int code, const char *cause)
{
	if (!database->error)
		database->error = error_set(&database->err, code, "%s: %s", database->path, cause);
}

static void note_result(struct database *database, int result)
{
	int system_error = sqlite3_system_errno(database->handle);

	switch (result) {
	case SQLITE_OK:
	case SQLITE_ROW:
	case SQLITE_DONE:
		return;
	case SQLITE_CORRUPT:
	case SQLITE_NOTADB:
	case SQLITE_ERROR: /* a table or a column is missing */
		return fail(database, -EBADMSG, sqlite3_errmsg(database->handle));
	case SQLITE_CANTOPEN:
	case SQLITE_IOERR:
		if (system_error)
			return fail(database, system_error == ENOENT ? -ENOENT : -EIO,
				    g_strerror(system_error));
	}
	fail(database, -EIO, sqlite3_errmsg(database->handle));
}

static struct database *connect_to(const char *path, enum database_mode mode)
{
	struct database *database = g_new0(struct database, 1);
	g_autofree char *log = g_strconcat(path, "-wal", NULL);
	/*
	 * A file with no log will never change, and SQLite could not make one on a read-only disk.
	 */
	bool alone = mode == DATABASE_PEEK || (mode == DATABASE_READ && access(log, F_OK) < 0);
	g_autofree char *escaped = g_uri_escape_string(path, NULL, false);
	g_autofree char *uri = g_strconcat("file:", escaped, alone ? "?immutable=1" : "", NULL);
	int flags = mode == DATABASE_WRITE ? SQLITE_OPEN_READWRITE : SQLITE_OPEN_READONLY;

	database->path = g_strdup(path);
	database->statements =
		g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)(void *)sqlite3_finalize);

	int result = sqlite3_open_v2(uri, &database->handle,
				     flags | SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX, NULL);

	note_result(database, result);
	sqlite3_busy_timeout(database->handle, 2000);
	return database;
}

struct database *database_open(const char *path, enum database_mode mode)
{
	struct database *database = connect_to(path, mode);
	int64_t format = database_number(database, "PRAGMA user_version");

	if (format > STORE_FORMAT) {
		g_autofree char *cause = g_strdup_printf(
			"it has format %" PRId64
			" and this cpulens reads up to %d: upgrade, or use another --storage.path",
			format, STORE_FORMAT);

		fail(database, -EPROTO, cause);
	}
	if (format < 1 || database_number(database, "PRAGMA application_id") != APPLICATION_ID)
		database_set_damaged(database, "its header");
	/* Few pages are read twice. */
	database_run(database, "PRAGMA cache_size = -128; PRAGMA trusted_schema = OFF");
	return database;
}

int create_private(const char *path, struct error *err)
{
	AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	return fd < 0 ? error_set(err, -EIO, "%s: %s", path, g_strerror(errno)) : 0;
}

int database_create(const char *path, struct error *err)
{
	int r = create_private(path, err);

	if (r < 0)
		return r;

	AUTO(database_close) struct database *database = connect_to(path, DATABASE_WRITE);

	/* clang-format off */
	database_run(database,
		     "PRAGMA page_size = " G_STRINGIFY(DATABASE_PAGE_BYTES) ";"
		     "PRAGMA journal_mode = OFF; PRAGMA auto_vacuum = FULL; BEGIN;"
		     "PRAGMA application_id = " G_STRINGIFY(APPLICATION_ID) ";"
		     "PRAGMA user_version = " G_STRINGIFY(STORE_FORMAT) ";" SCHEMA "COMMIT");
	/* clang-format on */
	database_run(database, "PRAGMA journal_mode = WAL");
	return database_check(database, err);
}

void database_close(struct database *database)
{
	if (!database)
		return;
	g_hash_table_unref(database->statements);
	sqlite3_close(database->handle);
	ZSTD_freeCCtx(database->compressor);
	ZSTD_freeDCtx(database->decompressor);
	g_free(database->path);
	g_free(database);
}

int database_check(const struct database *database, struct error *err)
{
	if (database->error)
		*err = database->err;
	return database->error;
}

void database_set_damaged(struct database *database, const char *what)
{
	if (database->error)
		return;

	g_autofree char *cause = g_strdup_printf("damage in %s", what);

	fail(database, -EBADMSG, cause);
}

sqlite3_stmt *database_start_with(struct database *database, const char *sql, const int64_t *values,
				  int n_values)
{
	sqlite3_stmt *statement = g_hash_table_lookup(database->statements, sql);

	if (!statement && !database->error) {
		note_result(database,
			    sqlite3_prepare_v2(database->handle, sql, -1, &statement, NULL));
		g_hash_table_insert(database->statements, (char *)sql, statement);
	}
	sqlite3_reset(statement);
	for (int i = 0; i < n_values; i++)
		sqlite3_bind_int64(statement, i + 1, values[i]);
	return statement;
}

bool database_step(struct database *database, sqlite3_stmt *statement)
{
	if (database->error)
		return false;

	int result = sqlite3_step(statement);

	note_result(database, result);
	return result == SQLITE_ROW;
}

void database_finish(struct database *database, sqlite3_stmt *statement)
{
	database_step(database, statement);
	if (statement)
		sqlite3_clear_bindings(statement);
}

void database_run(struct database *database, const char *sql)
{
	if (!database->error)
		note_result(database, sqlite3_exec(database->handle, sql, NULL, NULL, NULL));
}

int64_t database_number(struct database *database, const char *sql)
{
	sqlite3_stmt *statement = database_start(database, sql);
	int64_t number =
		database_step(database, statement) ? sqlite3_column_int64(statement, 0) : 0;

	sqlite3_reset(statement);
	return number;
}
