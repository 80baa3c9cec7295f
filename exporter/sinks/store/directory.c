#include "exporter/sinks/store/directory.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "exporter/base/clock.h"
#include "exporter/base/log.h"

/* A block is made under this name, and then renamed, so that none is ever seen half made. */
#define SCRATCH_NAME "scratch"

static const char *const state_suffixes[BLOCK_GONE] = { ".full.db", ".coarse.db", ".pinned.db" };
/* The files of one SQLite database. */
static const char *const file_suffixes[] = { "", "-shm", "-journal", "-wal" };

struct directory *directory_new(const char *path, bool read_only)
{
	struct directory *directory = g_new0(struct directory, 1);

	directory->path = g_canonicalize_filename(path, NULL);
	directory->read_only = read_only;
	directory->fd = -1;
	directory->blocks = g_array_new(false, false, sizeof(struct block));
	return directory;
}

void directory_free(struct directory *directory)
{
	fd_clear(&directory->fd);
	g_array_unref(directory->blocks);
	g_free(directory->path);
	g_free(directory);
}

char *directory_block_path(const struct directory *directory, const struct block *block)
{
	return g_strconcat(directory->path, "/", block->stem, state_suffixes[block->state], NULL);
}

/* Returns what follows the block's name, or NULL if the file belongs to no block. */
static const char *parse_name(const char *name, struct block *ret)
{
	size_t digits = strspn(name, G_CSET_DIGITS), length = strcspn(name, ".");

	if (digits < 8 || digits > 18 || name[digits] != '-' || length >= sizeof(ret->stem))
		return NULL;
	*ret = (struct block){ .number = g_ascii_strtoull(name, NULL, 10) };
	g_strlcpy(ret->stem, name, length + 1);
	for (; ret->state < BLOCK_GONE; ret->state++)
		if (g_str_has_prefix(name + length, state_suffixes[ret->state]))
			return name + length + strlen(state_suffixes[ret->state]);
	return NULL;
}

/* Files copied in from another store can share a number. */
static int stem_compare(const void *a, const void *b)
{
	const struct block *x = a, *y = b;

	return (x->number > y->number) - (x->number < y->number) ?: strcmp(x->stem, y->stem);
}

static int block_compare(const void *a, const void *b)
{
	const struct block *x = a, *y = b;

	return stem_compare(a, b) ?: (int)x->state - (int)y->state;
}

static int fail_errno(struct error *err, const char *path)
{
	return error_set(err, -EIO, "%s: %s", path, g_strerror(errno));
}

static int remove_files(const char *path, struct error *err)
{
	for (size_t i = 0; i < G_N_ELEMENTS(file_suffixes); i++) {
		g_autofree char *file = g_strconcat(path, file_suffixes[i], NULL);

		if (unlink(file) < 0 && errno != ENOENT)
			return fail_errno(err, file);
	}
	return 0;
}

void directory_set_aside(struct directory *directory, const char *path, const char *cause)
{
	g_autofree char *aside =
		g_strdup_printf("%s.damaged-%" PRId64, path, clock_wall_ns() / NS_PER_MS);
	bool moved = !directory->read_only && rename(path, aside) == 0;

	for (size_t i = 1; moved && i < G_N_ELEMENTS(file_suffixes); i++) {
		g_autofree char *from = g_strconcat(path, file_suffixes[i], NULL);
		g_autofree char *to = g_strconcat(aside, file_suffixes[i], NULL);

		(void)rename(from, to);
	}
	directory->n_damaged++;
	log_warn(
		"%s; the rest of the history is served, and this file stays as %s until you delete it",
		cause, moved ? aside : path);
}

static void forget(struct directory *directory, guint index)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&directory->lock);

	g_array_remove_index(directory->blocks, index);
}

void directory_set_block_aside(struct directory *directory, guint index, const char *cause)
{
	g_autofree char *path = directory_block_path(directory, directory_block(directory, index));

	directory_set_aside(directory, path, cause);
	forget(directory, index);
}

static int read_span(const char *path, enum database_mode mode, struct span *ret, struct error *err)
{
	AUTO(database_close) struct database *database = database_open(path, mode);

	*ret = block_span(database);
	return database_check(database, err);
}

/* Returns whether there is something to read in the block. */
static bool load_block(struct directory *directory, struct block *block, bool superseded)
{
	g_autofree char *path = directory_block_path(directory, block);
	g_autofree char *log = g_strconcat(path, "-wal", NULL);
	struct error err;
	int r = read_span(path, DATABASE_READ, &block->span, &err);

	if (r == -EBADMSG)
		directory_set_aside(directory, path, err.message);
	else if (r < 0)
		log_warn("cannot read %s", err.message);
	if (r < 0)
		return false;

	bool useful = !superseded && !span_empty(block->span);

	if (!directory->read_only && !useful)
		remove_files(path, &err);
	else if (!directory->read_only && access(log, F_OK) == 0)
		/* Closing the database merges its write-ahead log into it. */
		read_span(path, DATABASE_WRITE, &(struct span){}, &err);
	return useful;
}

static int list_blocks(struct directory *directory, GArray *blocks, struct error *err)
{
	g_autoptr(GDir) dir = g_dir_open(directory->path, 0, NULL);

	if (!dir)
		return fail_errno(err, directory->path);
	for (const char *name; (name = g_dir_read_name(dir));) {
		struct block block;
		const char *rest = parse_name(name, &block);

		if (rest)
			directory->last_number = MAX(directory->last_number, block.number);
		if (!rest || rest[0])
			continue;

		g_autofree char *path = directory_block_path(directory, &block);
		AUTO(database_close) struct database *database = database_open(path, DATABASE_PEEK);

		if (database->error == -EPROTO)
			return database_check(database, err);
		g_array_append_val(blocks, block);
	}
	g_array_sort(blocks, block_compare);
	return 0;
}

static int lock_directory(const struct directory *directory, struct error *err)
{
	if (!directory->read_only && g_mkdir_with_parents(directory->path, 0700) < 0)
		return fail_errno(err, directory->path);

	AUTO_CLOSE int fd = open(directory->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (fd < 0)
		return fail_errno(err, directory->path);
	if (directory->read_only || flock(fd, LOCK_EX | LOCK_NB) == 0)
		return g_steal_fd(&fd);
	if (errno != EWOULDBLOCK)
		return fail_errno(err, directory->path);
	return error_set(
		err, -EBUSY,
		"%s: another cpulens holds it: stop that one, or use another --storage.path",
		directory->path);
}

static void replace_blocks(struct directory *directory, GArray *blocks)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&directory->lock);

	g_array_set_size(directory->blocks, 0);
	g_array_append_vals(directory->blocks, blocks->data, blocks->len);
}

int directory_open(struct directory *directory, struct error *err)
{
	g_autoptr(GArray) blocks = g_array_new(false, false, sizeof(struct block));
	g_autofree char *scratch = g_build_filename(directory->path, SCRATCH_NAME, NULL);
	struct block later = {};

	fd_clear(&directory->fd);
	replace_blocks(directory, blocks);

	AUTO_CLOSE int fd = lock_directory(directory, err);
	int r = fd < 0 ? fd : list_blocks(directory, blocks, err);

	if (r < 0)
		return r;
	/* A crash while thinning leaves a block in two states, and the later one counts. */
	for (guint i = blocks->len; i > 0; i--) {
		struct block *block = &g_array_index(blocks, struct block, i - 1);

		if (load_block(directory, block, stem_compare(block, &later) == 0))
			later = *block;
		else
			g_array_remove_index(blocks, i - 1);
	}
	if (!directory->read_only)
		remove_files(scratch, err);
	replace_blocks(directory, blocks);
	directory->fd = g_steal_fd(&fd);
	directory_measure(directory);
	return 0;
}

bool directory_is_open(const struct directory *directory)
{
	struct stat held, named;

	return fstat(directory->fd, &held) == 0 && stat(directory->path, &named) == 0 &&
	       held.st_dev == named.st_dev && held.st_ino == named.st_ino;
}

static int64_t file_bytes(int directory_fd, const char *name)
{
	struct stat file;

	if (fstatat(directory_fd, name, &file, AT_SYMLINK_NOFOLLOW) < 0)
		return 0;
	return MAX(file.st_size, file.st_blocks * 512);
}

void directory_measure(struct directory *directory)
{
	g_autoptr(GDir) dir = g_dir_open(directory->path, 0, NULL);
	g_autofree int64_t *bytes = g_new0(int64_t, directory->blocks->len);
	g_autofree bool *exists = g_new0(bool, directory->blocks->len);
	int64_t total = file_bytes(directory->fd, ".");

	if (!dir)
		return;
	for (const char *name; (name = g_dir_read_name(dir));) {
		int64_t size = file_bytes(directory->fd, name);
		struct block block;
		const char *rest = parse_name(name, &block);
		guint i;

		total += size;
		if (rest && rest[0] != '.' &&
		    g_array_binary_search(directory->blocks, &block, stem_compare, &i)) {
			bytes[i] += size;
			exists[i] |= !rest[0];
		}
	}
	directory->bytes = total;

	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&directory->lock);

	for (guint i = directory->blocks->len; i > 0; i--) {
		directory_block(directory, i - 1)->bytes = bytes[i - 1];
		if (!exists[i - 1])
			g_array_remove_index(directory->blocks, i - 1);
	}
}

/* Gives the scratch file a block's name, or removes it if making it failed with `r`. */
static int install(struct directory *directory, const char *scratch, const struct block *block,
		   int r, struct error *err)
{
	g_autofree char *path = directory_block_path(directory, block);

	if (r == 0 && rename(scratch, path) < 0)
		r = fail_errno(err, path);
	if (r == 0)
		fsync(directory->fd);
	else
		remove_files(scratch, &(struct error){});
	return r;
}

int directory_add(struct directory *directory, int64_t start_ns, struct error *err)
{
	g_autofree char *scratch = g_build_filename(directory->path, SCRATCH_NAME, NULL);
	g_autoptr(GDateTime) start = g_date_time_new_from_unix_utc(start_ns / NS_PER_SECOND);
	g_autofree char *stamp = g_date_time_format(start, "%Y%m%dT%H%M%SZ");
	struct block block = { .number = directory->last_number + 1 };

	g_snprintf(block.stem, sizeof(block.stem), "%08" PRIu64 "-%s", block.number, stamp);

	int r = install(directory, scratch, &block, database_create(scratch, err), err);

	if (r < 0)
		return r;

	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&directory->lock);

	g_array_append_val(directory->blocks, block);
	directory->last_number++;
	return 0;
}

/* Unlike directory_measure() it forgets no block, so the caller's indexes still hold. */
static void measure_block(struct directory *directory, struct block *block)
{
	int64_t bytes = 0;

	for (size_t i = 0; i < G_N_ELEMENTS(file_suffixes); i++) {
		g_autofree char *name = g_strconcat(block->stem, state_suffixes[block->state],
						    file_suffixes[i], NULL);

		bytes += file_bytes(directory->fd, name);
	}

	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&directory->lock);

	directory->bytes += bytes - block->bytes;
	block->bytes = bytes;
}

void directory_extend_last(struct directory *directory, struct span span)
{
	struct block *last = directory_block(directory, directory->blocks->len - 1);

	measure_block(directory, last);

	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&directory->lock);

	last->span = span_join(last->span, span);
}

int directory_thin(struct directory *directory, guint index, enum block_state state,
		   const GArray *pins, struct error *err)
{
	struct block block = *directory_block(directory, index);
	g_autofree char *scratch = g_build_filename(directory->path, SCRATCH_NAME, NULL);
	g_autofree char *path = directory_block_path(directory, &block);
	int r = block_thin(path, scratch, state, pins, err) ?:
			read_span(scratch, DATABASE_READ, &block.span, err);

	block.state = state;
	r = install(directory, scratch, &block, r, err);
	if (r < 0)
		return r;
	g_mutex_lock(&directory->lock);
	*directory_block(directory, index) = block;
	g_mutex_unlock(&directory->lock);
	measure_block(directory, directory_block(directory, index));
	return remove_files(path, err);
}

int directory_remove(struct directory *directory, guint index, struct error *err)
{
	g_autofree char *path = directory_block_path(directory, directory_block(directory, index));
	int r = remove_files(path, err);

	if (r < 0)
		return r;
	directory->bytes -= directory_block(directory, index)->bytes;
	forget(directory, index);
	return 0;
}

GArray *directory_copy_blocks(struct directory *directory)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&directory->lock);

	return g_array_copy(directory->blocks);
}

void directory_mark_damaged(struct directory *directory, const struct block *block)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&directory->lock);
	guint i;

	if (g_array_binary_search(directory->blocks, block, stem_compare, &i))
		directory_block(directory, i)->damaged = true;
}
