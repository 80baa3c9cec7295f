#include "exporter/sinks/store/store.h"

#include <errno.h>

#include "exporter/base/clock.h"
#include "exporter/base/log.h"
#include "exporter/sinks/store/block_reader.h"
#include "exporter/sinks/store/block_writer.h"
#include "exporter/sinks/store/retention.h"

/* Retention works in whole blocks, so a block is a small part of either limit. */
#define MAX_BLOCK_NS (6 * 3600 * NS_PER_SECOND)
#define BLOCKS_IN_RETENTION 10
#define MIN_BLOCK_BYTES (128 << 10)
#define MAX_BLOCK_BYTES (64 << 20)
#define BLOCKS_IN_SIZE 32

/* The size of a new block: its empty tables, its log and SQLite's shared memory. */
#define EMPTY_BLOCK_BYTES (80 << 10)

struct store {
	struct directory *directory;
	struct retention retention;
	char *alerts_path;
	uint64_t saved_revision;

	struct block_writer *writer; /* of the last block, or NULL */
	uint64_t writer_block;
	bool just_appended; /* so the directory has just been looked at */

	_Atomic uint64_t first_own_block;
	_Atomic uint64_t read_errors;
};

struct store *store_new(const struct history_options *options, struct alerts *alerts)
{
	struct store *store = g_new0(struct store, 1);

	store->directory = directory_new(options->path, options->read_only);
	store->retention = (struct retention){ .directory = store->directory,
					       .alerts = alerts,
					       .max_ns = options->retention_ns,
					       .max_bytes = options->retention_bytes };
	store->alerts_path = g_build_filename(store->directory->path, "alerts.json", NULL);
	store->first_own_block = UINT64_MAX;
	return store;
}

/* The block that is being written. NULL if there is none, or someone has deleted it. */
static const struct block *open_block(const struct store *store)
{
	guint count = store->directory->blocks->len;
	const struct block *last = count ? directory_block(store->directory, count - 1) : NULL;

	return store->writer && last && last->number == store->writer_block ? last : NULL;
}

static void seal(struct store *store)
{
	const struct block *block = open_block(store);

	g_clear_pointer(&store->writer, block_writer_free);
	store->retention.writing = false;
	if (block && span_empty(block->span))
		directory_remove(store->directory, store->directory->blocks->len - 1,
				 &(struct error){});
}

void store_free(struct store *store)
{
	if (!store)
		return;
	seal(store);
	directory_free(store->directory);
	g_free(store->alerts_path);
	g_free(store);
}

int store_open(struct store *store, struct error *err)
{
	struct alerts *alerts = store->retention.alerts;
	bool unchanged = alerts_revision(alerts) == 0;
	g_autofree char *text = NULL;
	int loaded = g_file_get_contents(store->alerts_path, &text, NULL, NULL) ?
			     alerts_load(alerts, text, clock_wall_ns()) :
			     0;

	if (loaded == -EPROTO)
		return error_set(
			err, loaded,
			"%s: it has a newer format: upgrade, or use another --storage.path",
			store->alerts_path);
	store->saved_revision = unchanged ? alerts_revision(alerts) : 0;

	int r = directory_open(store->directory, err);

	if (r == 0 && loaded < 0) {
		error_set(err, 0, "%s: damage in its JSON", store->alerts_path);
		directory_set_aside(store->directory, store->alerts_path, err->message);
	}
	return r;
}

/* Reopens or measures the directory, which anyone may have changed. */
static int look(struct store *store, struct error *err)
{
	if (!directory_is_open(store->directory)) {
		g_clear_pointer(&store->writer, block_writer_free);
		store->retention.writing = false;
		return store_open(store, err);
	}
	directory_measure(store->directory);
	if (!open_block(store))
		seal(store);
	return 0;
}

static bool continues_block(const struct store *store, const struct window *window)
{
	const struct block *block = open_block(store);
	int64_t block_ns = MIN(store->retention.max_ns / BLOCKS_IN_RETENTION, MAX_BLOCK_NS);

	return block && !block_writer_is_full(store->writer) &&
	       window->start_ns == block->span.to_ns &&
	       window->start_ns / block_ns == block->span.from_ns / block_ns;
}

static int begin_block(struct store *store, int64_t start_ns, struct error *err)
{
	struct directory *directory = store->directory;

	seal(store);
	directory_measure(directory);

	int r = retention_make_room(&store->retention, EMPTY_BLOCK_BYTES, err) ?:
			directory_add(directory, start_ns, err);

	if (r < 0)
		return r;

	const struct block *block = directory_block(directory, directory->blocks->len - 1);
	g_autofree char *path = directory_block_path(directory, block);

	store->writer = block_writer_new(path, CLAMP(store->retention.max_bytes / BLOCKS_IN_SIZE,
						     MIN_BLOCK_BYTES, MAX_BLOCK_BYTES));
	store->writer_block = block->number;
	store->retention.writing = true;
	store->first_own_block = MIN(store->first_own_block, block->number);
	directory_measure(directory);
	return 0;
}

int store_append(struct store *store, const struct window *window, struct store_position *ret,
		 struct error *err)
{
	int64_t bytes;
	int r = look(store, err);

	if (r == 0 && !continues_block(store, window))
		r = begin_block(store, window->start_ns, err);
	if (r == 0)
		r = block_writer_stage(store->writer, window, &bytes, err);
	if (r == 0)
		r = retention_make_room(&store->retention, bytes, err);
	if (r == 0)
		r = block_writer_commit(store->writer, err);
	store->just_appended = r == 0;
	if (r < 0) {
		seal(store);
		return r;
	}
	directory_extend_last(store->directory, window_span(window));
	*ret = (struct store_position){ store->writer_block, window->end_ns };
	return 0;
}

static void set_damaged_aside(struct store *store)
{
	g_autoptr(GArray) blocks = directory_copy_blocks(store->directory);

	for (guint i = blocks->len; i > 0; i--) {
		const struct block *block = &g_array_index(blocks, struct block, i - 1);

		if (!block->damaged)
			continue;
		if (block->number == store->writer_block)
			seal(store);

		g_autofree char *cause = g_strdup_printf("block %s is damaged", block->stem);

		directory_set_block_aside(store->directory, i - 1, cause);
	}
}

static int save_alerts(struct store *store, struct error *err)
{
	uint64_t revision = alerts_revision(store->retention.alerts);

	if (revision == store->saved_revision)
		return 0;

	g_autoptr(GBytes) text = alerts_save(store->retention.alerts);
	g_autoptr(GError) error = NULL;
	int r = retention_make_room(&store->retention, g_bytes_get_size(text), err);

	if (r < 0)
		return r;
	if (!g_file_set_contents_full(store->alerts_path, g_bytes_get_data(text, NULL),
				      g_bytes_get_size(text), G_FILE_SET_CONTENTS_CONSISTENT, 0600,
				      &error))
		return error_set(err, -EIO, "%s", error->message);
	store->saved_revision = revision;
	directory_measure(store->directory);
	return 0;
}

int store_maintain(struct store *store, struct error *err)
{
	int r = store->just_appended ? 0 : look(store, err);

	store->just_appended = false;
	if (r < 0)
		return r;
	set_damaged_aside(store);
	r = retention_expire(&store->retention, err);
	if (r == 0)
		r = retention_make_room(&store->retention, 0, err);
	return r ?: save_alerts(store, err);
}

uint64_t store_last_reduced(const struct store *store)
{
	return store->retention.last_reduced;
}

static void read_block(struct store *store, struct block block, const struct history_read *read,
		       int64_t limit_ns)
{
	struct error err;
	int r = -ENOENT;

	/* Since the blocks were listed, this one may have been thinned, or removed. */
	for (; r == -ENOENT && block.state < BLOCK_GONE; block.state++) {
		g_autofree char *path = directory_block_path(store->directory, &block);

		r = block_read(path, read, limit_ns, &err);
	}
	if (r == 0 || r == -ENOENT)
		return;
	if (r == -EBADMSG)
		directory_mark_damaged(store->directory, &block);
	if (store->read_errors++ == 0 || store->directory->read_only)
		log_warn("cannot read %s", err.message);
}

int store_read(struct store *store, const struct history_read *read, struct store_position limit)
{
	g_autoptr(GArray) blocks = directory_copy_blocks(store->directory);

	for (guint i = 0; i < blocks->len; i++) {
		const struct block *block = &g_array_index(blocks, struct block, i);

		if (block->number >= store->first_own_block && block->number > limit.block)
			break;
		if (block->damaged || !span_overlaps(block->span, read->span))
			continue;
		if (read->first && *read->first && block->span.from_ns > (*read->first)->start_ns)
			continue;
		if (read->profile && !profile_fits(read->profile))
			break;
		if (read->abandoned && read->abandoned(read->context))
			return -ECANCELED;
		read_block(store, *block, read,
			   block->number == limit.block ? limit.end_ns : INT64_MAX);
	}
	return 0;
}

GArray *store_spans(struct store *store)
{
	g_autoptr(GArray) blocks = directory_copy_blocks(store->directory);
	GArray *spans = spans_new();

	for (guint i = 0; i < blocks->len; i++) {
		const struct block *block = &g_array_index(blocks, struct block, i);

		if (!block->damaged)
			spans_add(spans, block->span);
	}
	return spans;
}

void store_get_stats(struct store *store, struct history_stats *stats)
{
	stats->has_disk = true;
	stats->disk_bytes = store->directory->bytes;
	stats->damaged_files = store->directory->n_damaged;
	stats->read_errors = store->read_errors;
}
