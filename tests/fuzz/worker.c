/* Fuzzes the worker's parsing of files, and the daemon's parsing of a worker's replies. */
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "exporter/base/path_fd.h"
#include "exporter/runtimes/code_file.h"
#include "exporter/runtimes/interpreter_method.h"
#include "exporter/runtimes/perf_map/jit_maps.h"
#include "exporter/runtimes/runtime.h"
#include "exporter/symbolize/binary.h"
#include "exporter/symbolize/exits_method.h"
#include "exporter/symbolize/functions_method.h"
#include "exporter/symbolize/symbolize.h"
#include "exporter/symbolize/symbols.h"
#include "exporter/unwind/table.h"
#include "exporter/unwind/table_method.h"
#include "exporter/worker/child.h"
#include "tests/fuzz/fuzz.h"

/* The part of a file in which the seeds have their code. */
#define CODE_START 0x260
#define CODE_END 0x400

static const char *const wanted_symbols[] = { "main", NULL };

static void offer_itself(void *fd, const struct debug_query *query, struct message *ret_files)
{
	g_assert_true(query->link && strlen(query->build_id) <= 2 * BUILD_ID_MAX_BYTES);
	ret_files->fds[ret_files->n_fds++] = dup(*(int *)fd);
}

static void check_names(struct binary *binary, uint64_t offset)
{
	struct binary_frame frame;

	binary_symbolize(binary, offset, &frame);
	g_assert_true(frame.n_lines >= 1 && frame.n_lines <= BINARY_MAX_LINES);
	for (size_t i = 0; i < frame.n_lines; i++) {
		const struct frame_line *line = &frame.lines[i];
		g_autofree char *readable = g_strconcat(line->function ?: "", line->file, NULL);

		g_assert_true(line->function || i == frame.n_lines - 1);
	}
}

/* Symbols, DWARF, PLT stubs and links. The file is also the debug file that its links lead to. */
FUZZ(names)
{
	AUTO_CLOSE int fd = open(scratch_write("file", input.bytes, input.size), O_RDONLY);
	AUTO(binary_free) struct binary *binary = NULL;
	AUTO(elf_file_free) struct elf_file *file = NULL;
	struct debug_finder finder = { offer_itself, &fd };
	struct error err = {};

	if (refused(binary_new(fd, true, finder, &binary, &err), &err))
		return;
	for (uint64_t offset = CODE_START; offset < CODE_END; offset += 8)
		check_names(binary, offset);

	g_assert_cmpint(elf_file_map(fd, &file, &err), ==, 0);

	g_autoptr(GVariant) extents = g_variant_ref_sink(symbols_locate(file, wanted_symbols));

	g_assert_cmpuint(g_variant_n_children(extents), ==, 1);

	g_autoptr(GVariant) wanted =
		g_variant_ref_sink(g_variant_new_parsed("[(%t, true)]", (guint64)CODE_START));
	g_autoptr(GVariant) found = g_variant_ref_sink(exits_find(file, wanted));
	g_autoptr(GVariant) exits = g_variant_get_child_value(found, 1);

	g_assert_cmpuint(g_variant_n_children(exits), <=, MAX_EXITS);
}

FUZZ(interpreter)
{
	AUTO_CLOSE int fd = open(scratch_write("file", input.bytes, input.size), O_RDONLY);
	AUTO(elf_file_free) struct elf_file *file = NULL;
	struct interpreter found = {};
	struct error err = {};

	if (refused(elf_file_map(fd, &file, &err) ?: runtimes_find_interpreter(file, &found, &err),
		    &err))
		return;
	g_assert_true(!found.runtime_id || runtimes[found.runtime_id - 1]->step);
	g_assert_true(found.runtime_id || !found.eval_loop[0].size_bytes);
}

/* A container whose links lead out of it, as they would if they were followed from the host. */
static int open_container(void)
{
	g_autofree char *root = g_build_filename(scratch_directory(), "root", NULL);
	int fd = open(root, O_PATH);

	if (fd >= 0)
		return fd;
	scratch_write("root/usr/lib/debug/.build-id/ab/cd.debug", "in", 2);
	scratch_write("root/bin/a.debug", "in", 2);
	scratch_write("host/.dwz/a", "in", 2);
	fd = open(root, O_PATH);
	g_assert_no_errno(symlinkat(scratch_write("secret", "outside", 7), fd, "absolute"));
	g_assert_no_errno(symlinkat("../..", fd, "bin/up"));
	g_assert_no_errno(mkfifoat(fd, "fifo", 0600));
	return fd;
}

/* Three lines: a build id, a link, and the path of the file that has them. */
FUZZ(debug_link)
{
	g_autofree char *host = g_build_filename(scratch_directory(), "host", NULL);
	AUTO_CLOSE int root_fd = open_container();
	struct debug_query query = { .build_id = strsep(&input.text, "\n") };

	query.link = strsep(&input.text, "\n") ?: "";
	for (int supplement = 0; supplement <= 1; supplement++) {
		struct worker_file file = { .root_fd = root_fd, .path = input.text ?: "/bin/a" };
		AUTO_MESSAGE struct message answer = {};

		query.supplement = supplement;
		debug_files_open(&query, &file, host, &answer);
		for (size_t i = 0; i < answer.n_fds; i++) {
			AUTO_CLOSE int fd = path_fd_reopen(answer.fds[i]);
			char content[8] = "";

			g_assert_no_errno(read(fd, content, sizeof(content) - 1));
			g_assert_cmpstr(content, ==, "in");
		}
	}
}

/* These two replace the library's. They fake a worker that sends `replies` and then hangs up. */

static struct input replies;

int child_start(struct child *child, G_GNUC_UNUSED const char *program,
		G_GNUC_UNUSED struct error *err)
{
	int pair[2];

	g_assert_no_errno(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair));
	g_assert_no_errno(write(pair[1], replies.bytes, replies.size));
	shutdown(pair[1], SHUT_WR);
	*child = (struct child){ .socket = pair[0], .pidfd = pair[1], .reaper = g_thread_self() };
	return 0;
}

int child_stop(struct child *child, G_GNUC_UNUSED int grace_ms)
{
	if (g_steal_pointer(&child->reaper)) {
		close(child->socket);
		close(child->pidfd);
	}
	return W_EXITCODE(1, 0);
}

static void check_frame(const struct frame *frame, uint64_t offset)
{
	g_assert_cmpuint(frame->offset, ==, offset);
	g_assert_true(!*frame->build_id || build_id_is_valid(frame->build_id));
	g_assert_true(frame->n_lines >= 1 && frame->n_lines <= BINARY_MAX_LINES);
	for (const struct frame_line *line = frame->lines; line < frame->lines + frame->n_lines;
	     line++) {
		g_assert_true(*line->function && g_utf8_validate(line->function, -1, NULL));
		g_assert_true(g_utf8_validate(line->file, -1, NULL));
	}
}

static void ask_about_runtimes(struct worker *worker, const struct worker_file *file)
{
	g_autoptr(GHashTable) frames =
		g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)frame_unref);
	void *address = GSIZE_TO_POINTER(16);
	struct interpreter found;
	struct coroutine_file coroutines = {};
	struct error err = {};

	refused(interpreter_request(worker, file, &found, &coroutines, &err), &err);
	coroutine_file_clear(&coroutines);
	g_hash_table_insert(frames, address, NULL);
	refused(jit_maps_request(worker, file, false, frames, &err), &err);
	if (g_hash_table_lookup(frames, address))
		check_frame(g_hash_table_lookup(frames, address), 0);

	const struct worker_file assembly = { .fd = file->fd, .root_fd = -1, .path = "/a.dll" };
	AUTO(frame_unref) struct frame *method = NULL;

	if (!refused(code_file_request(worker, &assembly, &(uint64_t){ 16 }, 1, &method, &err),
		     &err))
		check_frame(method, 16);
}

FUZZ(replies)
{
	AUTO(worker_free) struct worker *worker = worker_new(&(struct worker_options){});
	AUTO_CLOSE int fd = open(scratch_directory(), O_RDONLY);
	const struct worker_file file = { .fd = fd, .root_fd = -1, .path = "/bin/a" };
	const uint64_t offsets[] = { 16, 32 };
	struct frame *frames[G_N_ELEMENTS(offsets)];
	struct function_extent extent;
	g_autoptr(GBytes) table = NULL;
	struct error err = {};

	replies = input;
	ask_about_runtimes(worker, &file);
	if (!refused(unwind_table_request(worker, &file, &table, &err), &err))
		g_assert_true(unwind_table_is_valid(table));
	refused(functions_request(worker, &file, wanted_symbols, &extent, &err), &err);
	if (refused(symbolize_request(worker, &(struct debug_sources){ "", "" }, &file, offsets,
				      G_N_ELEMENTS(offsets), frames, &err),
		    &err))
		return;
	for (size_t i = 0; i < G_N_ELEMENTS(offsets); i++) {
		check_frame(frames[i], offsets[i]);
		frame_unref(frames[i]);
	}
}
