/*
 * The history's files. SQLite and zstd's checksums would stop nearly every change to a block, so
 * its input is a list of changes to the blobs and integers that those two hand over.
 */
#include <errno.h>
#include <sys/stat.h>

#include "exporter/sinks/store/block_reader.h"
#include "exporter/sinks/store/block_writer.h"
#include "exporter/sinks/store/database.h"
#include "exporter/sinks/store/directory.h"
#include "tests/fuzz/fuzz.h"
#include "tests/store/windows.h"

#define SUBJECTS 64

struct change {
	uint8_t subject; /* goes by a hash of the content, so that each reading is the same */
	uint8_t at, flipped;
};

static struct input changes;

static void damage(uint8_t *bytes, size_t size, const char *kind)
{
	g_autoptr(GBytes) content = g_bytes_new_static(bytes, size);
	uint8_t subject = (g_bytes_hash(content) + g_str_hash(kind)) % 251 % SUBJECTS;
	const struct change *change = (const struct change *)changes.bytes;

	for (size_t n = changes.size / sizeof(*change); n > 0 && size > 0; n--, change++)
		if (change->subject % SUBJECTS == subject)
			bytes[change->at % size] ^= change->flipped;
}

typeof(ZSTD_decompressDCtx) __real_ZSTD_decompressDCtx, __wrap_ZSTD_decompressDCtx;
typeof(sqlite3_column_int64) __real_sqlite3_column_int64, __wrap_sqlite3_column_int64;

size_t __wrap_ZSTD_decompressDCtx(ZSTD_DCtx *decoder, void *out, size_t room, const void *blob,
				  size_t blob_size)
{
	size_t size = __real_ZSTD_decompressDCtx(decoder, out, room, blob, blob_size);

	if (!ZSTD_isError(size))
		damage(out, size, "blob");
	return size;
}

sqlite3_int64 __wrap_sqlite3_column_int64(sqlite3_stmt *statement, int column)
{
	sqlite3_int64 number = __real_sqlite3_column_int64(statement, column);

	damage((uint8_t *)&number, sizeof(number), sqlite3_column_name(statement, column));
	return number;
}

/* Two windows, the second of which completes a coarser one. */
static void *write_block(G_GNUC_UNUSED void *context)
{
	char *path = g_build_filename(scratch_directory(), "block.db", NULL);
	struct error err;
	int64_t bytes;

	g_assert_cmpint(database_create(path, &err), ==, 0);

	struct block_writer *writer = block_writer_new(path, INT32_MAX);

	for (int second = 0; second < 600; second += 300) {
		AUTO(window_unref) struct window *window = make_window(second, second + 300);

		add_noise(window, 8, 2);
		add_sample(window, "main@b1;wait", 2, .reason = "lock", .cgroup = "/other");
		add_stall(window, "main;run", NS_PER_SECOND, "runqueue");
		g_assert_cmpint(block_writer_stage(writer, window, &bytes, &err), ==, 0);
		g_assert_cmpint(block_writer_commit(writer, &err), ==, 0);
	}
	block_writer_free(writer);
	return path;
}

static const char *sound_block(void)
{
	static GOnce once = G_ONCE_INIT;

	return g_once(&once, write_block, NULL);
}

/* Damage is either reported as such, or gives other values that are as well formed as any. */
static void read_block(const char *path, const struct history_read *read)
{
	struct error err = {};
	int r = block_read(path, read, INT64_MAX, &err);

	g_assert_true(!refused(r, &err) || (changes.size && (r == -EBADMSG || r == -EPROTO)));
}

static void check_profile(const char *path, struct span span, const struct selection *selection,
			  enum detail detail)
{
	struct profile_options options = { selection, detail,
					   (const char *[]){ LABEL_CGROUP, NULL },
					   .max_samples = 100 };
	AUTO(profile_free) struct profile *profile = profile_new(&options);

	read_block(path, &(struct history_read){ .span = span, .profile = profile });
	g_assert_true(changes.size || profile->count);
	for (uint32_t number = 1; number <= profile->samples.count; number++) {
		struct profile_sample sample = profile_sample(profile, number);

		g_assert_true(
			g_utf8_validate(profile_group(profile, sample.labels_number, 0), -1, NULL));
		for (uint32_t node = sample.node; node; node = profile_caller(profile, node)) {
			const struct frame *frame = profile_frame(profile, node);

			g_assert_cmpuint(profile_caller(profile, node), <, node);
			g_assert_true(frame->n_lines &&
				      g_utf8_validate(frame->lines->function, -1, NULL));
		}
	}
}

FUZZ(block)
{
	const char *path = sound_block();
	const struct selection wall = { .type = wall_type };
	const struct selection one_cpu = { .type = cpu_type, .has_cpu = true, .cpu = 1 };
	AUTO(event_list_free) struct event_list *stalls = event_list_new(&wall, SPAN_ALL, 10);

	changes = input;
	check_profile(path, SPAN_ALL, &wall, DETAIL_FULL);
	check_profile(path, (struct span){ time_ns(0), time_ns(599) }, &one_cpu, DETAIL_STACKS);
	read_block(path, &(struct history_read){ .span = SPAN_ALL, .events = stalls });
	g_assert_true(changes.size || stalls->events->len == 2);
}

static void remove_flat_directory(const char *path)
{
	g_autoptr(GDir) dir = g_dir_open(path, 0, NULL);

	for (const char *name; (name = g_dir_read_name(dir));) {
		g_autofree char *file = g_build_filename(path, name, NULL);

		g_assert_no_errno(unlink(file));
	}
	g_assert_no_errno(rmdir(path));
}

/* Makes a file for each line, and returns the stems of those that are named as blocks. */
static GHashTable *make_files(const char *path, char *lines)
{
	const char *form = "^(?=[^.]{1,39}\\.)\\d{8,18}-[^.]*\\.(full|coarse|pinned)\\.db\\z";
	GHashTable *stems = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

	g_assert_no_errno(mkdir(path, 0700));
	for (char *name; (name = strsep(&lines, "\n"));) {
		g_autofree char *file = g_build_filename(path, g_strdelimit(name, "/", '_'), NULL);

		if (!g_str_has_suffix(name, ".db"))
			mknod(file, S_IFREG | 0600, 0);
		else if (link(sound_block(), file) == 0 &&
			 g_regex_match_simple(form, name, G_REGEX_RAW, 0))
			g_hash_table_add(stems, g_strndup(name, strcspn(name, ".")));
	}
	return stems;
}

/* A store finds each block once, in order, and takes no other file for one. */
FUZZ(block_names)
{
	g_autofree char *path = g_build_filename(scratch_directory(), "store", NULL);
	g_autoptr(GHashTable) stems = make_files(path, input.text);
	struct directory *directory = directory_new(path, true);
	struct error err;

	g_assert_cmpint(directory_open(directory, &err), ==, 0);
	for (guint i = 0; i < directory->blocks->len; i++) {
		const struct block *block = directory_block(directory, i);
		g_autofree char *file = directory_block_path(directory, block);

		g_assert_true(g_hash_table_remove(stems, block->stem));
		g_assert_no_errno(access(file, F_OK));
		g_assert_cmpuint(block->number, >=, i ? block[-1].number : 0);
		g_assert_cmpuint(block->number, <=, directory->last_number);
	}
	g_assert_cmpuint(g_hash_table_size(stems), ==, 0);
	directory_free(directory);
	remove_flat_directory(path);
}
