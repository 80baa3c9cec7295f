#include "exporter/worker/worker.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/eventfd.h>
#include <sys/wait.h>

#include "exporter/base/clock.h"
#include "exporter/base/log.h"
#include "exporter/base/path_fd.h"
#include "exporter/runtimes/runtime.h"
#include "exporter/unwind/table.h"
#include "exporter/worker/child.h"
#include "exporter/worker/debug_files.h"
#include "exporter/worker/downloads.h"

#define CALL_LIMIT_MS 20000
#define IDLE_LIMIT_MS 60000
#define EXIT_WAIT_MS 100

/* A debug file and its supplement, each on this host and then from debuginfod. */
#define MAX_QUERIES 4
#define MAX_WITHOUT_DWARF 256

struct worker {
	char *program, *debug_directory, *debuginfod_urls;
	unsigned call_limit_ms, idle_limit_ms;
	int cancel_fd;
	int cancelled; /* atomic */
	struct child child;
	struct meter *meter;
	struct downloads *downloads;

	/* A ring of the keys of files whose DWARF was too much for a worker. */
	uint64_t without_dwarf[MAX_WITHOUT_DWARF];
	size_t n_without_dwarf;
};

struct call {
	const struct worker_file *file;
	int64_t deadline_ns;
	bool use_dwarf;
};

struct worker *worker_new(const struct worker_options *options)
{
	struct worker *worker = g_new0(struct worker, 1);

	worker->program = g_strdup(options->program);
	worker->debug_directory = g_strdup(options->debug_directory ?: "");
	worker->debuginfod_urls = g_strdup(options->debuginfod_urls ?: "");
	worker->meter = options->meter;
	worker->call_limit_ms = options->call_limit_ms ?: CALL_LIMIT_MS;
	worker->idle_limit_ms = options->idle_limit_ms ?: IDLE_LIMIT_MS;
	/* Without it, cancelling still works, but waits for the call in progress. */
	worker->cancel_fd = eventfd(0, EFD_CLOEXEC);
	worker->downloads =
		downloads_new(worker->program, worker->debuginfod_urls, worker->cancel_fd);
	return worker;
}

void worker_free(struct worker *worker)
{
	if (!worker)
		return;
	child_stop(&worker->child, 0);
	downloads_free(worker->downloads);
	fd_clear(&worker->cancel_fd);
	g_free(worker->program);
	g_free(worker->debug_directory);
	g_free(worker->debuginfod_urls);
	g_free(worker);
}

void worker_cancel(struct worker *worker)
{
	g_atomic_int_set(&worker->cancelled, true);
	eventfd_write(worker->cancel_fd, 1);
}

static struct call call_begin(const struct worker *worker, const struct worker_file *file)
{
	return (struct call){ file, .deadline_ns = clock_monotonic_ns() +
						   worker->call_limit_ms * NS_PER_MS };
}

static struct channel channel_of(const struct worker *worker, int64_t deadline_ns)
{
	return (struct channel){ worker->child.socket, worker->cancel_fd, deadline_ns };
}

/* Returns -ENOENT if the file cannot be opened. */
static int send_with_file(const struct channel *channel, enum message_kind kind, GVariant *body,
			  int path_fd)
{
	AUTO_CLOSE int fd = path_fd_reopen(path_fd);

	return fd < 0 ? -ENOENT : message_send(channel, &(struct message){ kind, body, 1, { fd } });
}

static int answer_query(struct worker *worker, const struct call *call, GVariant *body)
{
	struct channel channel = channel_of(worker, call->deadline_ns);
	AUTO_MESSAGE struct message answer = {};
	gboolean supplement, remote;
	const char *build_id, *link;

	g_variant_get(body, "(bb^&ay^&ay)", &supplement, &remote, &build_id, &link);
	if (strlen(link) > NAMES_MAX_TEXT_BYTES)
		return -EBADMSG;
	if (remote)
		downloads_find(worker->downloads, build_id, &answer);
	else
		debug_files_open(&(struct debug_query){ supplement, remote, build_id, link },
				 call->file, worker->debug_directory, &answer);
	for (size_t i = 0; i < answer.n_fds; i++) {
		int r = send_with_file(&channel, MESSAGE_FILE, NULL, answer.fds[i]);

		if (r < 0 && r != -ENOENT)
			return r;
	}
	return message_send(&channel, &(struct message){ .kind = MESSAGE_FILE });
}

static int exchange(struct worker *worker, const struct call *call, const struct message *request,
		    struct message *reply)
{
	struct channel channel = channel_of(worker, call->deadline_ns);
	int queries_left = request->kind == MESSAGE_GET_NAMES ? MAX_QUERIES : 0;
	int r = send_with_file(&channel, request->kind, request->body, call->file->fd);

	while (r == 0) {
		r = message_receive(&channel, reply);
		if (r < 0 || reply->kind != MESSAGE_QUERY)
			break;
		r = queries_left-- > 0 ? answer_query(worker, call, reply->body) : -EBADMSG;
		message_clear(reply);
	}
	return r;
}

/* Ends a worker that has failed a call with `code`. -EAGAIN means that it only left for being idle.
 */
static int give_up(struct worker *worker, const struct call *call, int code, struct error *err)
{
	int status = child_stop(&worker->child, code == -EPIPE ? EXIT_WAIT_MS : 0);
	g_autofree char *cause = NULL;

	if (code == -ETIMEDOUT)
		cause = g_strdup_printf("took over %g s", worker->call_limit_ms / 1e3);
	else if (code == -EPIPE && WIFSIGNALED(status))
		cause = g_strdup_printf("died (%s)", g_strsignal(WTERMSIG(status)));
	else if (code == -EPIPE)
		cause = g_strdup_printf("exited with status %d", WEXITSTATUS(status));
	else
		cause = g_strdup_printf("was stopped (%s)", g_strerror(-code));
	return error_set(err, code == -EPIPE && status == 0 ? -EAGAIN : code,
			 "cannot read %s: the worker %s", call->file->path, cause);
}

static int ensure_running(struct worker *worker, const struct call *call, struct error *err)
{
	struct channel channel = channel_of(worker, 0);

	if (g_atomic_int_get(&worker->cancelled))
		return give_up(worker, call, -ECANCELED, err);
	/* Between calls, a worker that is well says nothing. */
	if (worker->child.reaper && message_wait(&channel) == -ETIMEDOUT)
		return 0;
	child_stop(&worker->child, 0);

	int r = child_start(&worker->child, worker->program, err);
	if (r < 0)
		return r;
	if (worker->meter)
		meter_add(worker->meter, worker->child.pid);

	GVariant *job = g_variant_new_uint32(worker->idle_limit_ms);

	channel = channel_of(worker, call->deadline_ns);
	r = message_send(&channel, &(struct message){ MESSAGE_PARSE, .body = job });
	return r < 0 ? give_up(worker, call, r, err) : 0;
}

/* Sends the call's file with a request, and returns the body of a reply of the `expected` kind. */
static int request(struct worker *worker, const struct call *call, enum message_kind kind,
		   GVariant *body, enum message_kind expected, GVariant **ret, struct error *err)
{
	struct message message = { .kind = kind, .body = body };
	AUTO_MESSAGE struct message reply = {};
	int r;

	/* A worker can leave for being idle just as the request is sent. */
	do {
		r = ensure_running(worker, call, err);
		if (r < 0)
			return r;
		r = exchange(worker, call, &message, &reply);
		if (r == -ENOENT)
			return error_set(err, r, "cannot open %s", call->file->path);
		if (r < 0)
			r = give_up(worker, call, r, err);
	} while (r == -EAGAIN && clock_monotonic_ns() < call->deadline_ns);

	if (r < 0)
		return r;
	if (reply.kind == MESSAGE_FAILED)
		return error_set(err, -ENOEXEC, "cannot read %s: %.200s", call->file->path,
				 g_variant_get_bytestring(reply.body));
	if (reply.kind != expected)
		return give_up(worker, call, -EBADMSG, err);
	*ret = g_steal_pointer(&reply.body);
	return 0;
}

int worker_unwind_table(struct worker *worker, const struct worker_file *file, GBytes **ret,
			struct error *err)
{
	struct call call = call_begin(worker, file);
	g_autoptr(GVariant) reply = NULL;

	int r = request(worker, &call, MESSAGE_GET_TABLE, NULL, MESSAGE_TABLE, &reply, err);
	if (r < 0)
		return r;

	g_autoptr(GBytes) table = g_variant_get_data_as_bytes(reply);

	if (!unwind_table_is_valid(table))
		return give_up(worker, &call, -EBADMSG, err);
	*ret = g_steal_pointer(&table);
	return 0;
}

int worker_find_interpreter(struct worker *worker, const struct worker_file *file,
			    struct interpreter *ret, struct error *err)
{
	struct call call = call_begin(worker, file);
	g_autoptr(GVariant) reply = NULL, found = NULL;
	const char *problem;

	int r = request(worker, &call, MESSAGE_GET_INTERPRETER, NULL, MESSAGE_INTERPRETER, &reply,
			err);
	if (r < 0)
		return r;

	g_variant_get(reply, "(@ay^&ay)", &found, &problem);
	if (g_variant_get_size(found) != sizeof(*ret))
		return give_up(worker, &call, -EBADMSG, err);
	if (*problem)
		return error_set(err, -ENOTSUP, "%.200s", problem);
	g_variant_store(found, ret);
	return 0;
}

int worker_find_functions(struct worker *worker, const struct worker_file *file,
			  const char *const *symbols, struct function_extent *ret,
			  struct error *err)
{
	g_autoptr(GVariant) body = g_variant_ref_sink(g_variant_new_strv(symbols, -1));
	struct call call = call_begin(worker, file);
	g_autoptr(GVariant) reply = NULL;

	int r = request(worker, &call, MESSAGE_GET_FUNCTIONS, body, MESSAGE_FUNCTIONS, &reply, err);
	if (r < 0)
		return r;
	if (g_variant_n_children(reply) != g_variant_n_children(body))
		return give_up(worker, &call, -EBADMSG, err);
	for (size_t i = 0; symbols[i]; i++)
		g_variant_get_child(reply, i, "(tt)", &ret[i].offset, &ret[i].size_bytes);
	return 0;
}

static bool read_jit_frames(GVariant *reply, gpointer *addresses, size_t n_addresses,
			    GHashTable *frames)
{
	if (g_variant_n_children(reply) != n_addresses)
		return false;
	for (size_t i = 0; i < n_addresses; i++) {
		struct frame_line line;

		g_variant_get_child(reply, i, "(^&ay^&ayu)", &line.function, &line.file,
				    &line.line);
		if (MAX(strlen(line.function), strlen(line.file)) > NAMES_MAX_TEXT_BYTES)
			return false;
		if (*line.function)
			g_hash_table_insert(frames, addresses[i],
					    frame_new(JIT_MAPPING, "", 0, &line, 1));
	}
	return true;
}

int worker_name_jit_code(struct worker *worker, const struct worker_file *file, bool process_gone,
			 GHashTable *frames, struct error *err)
{
	struct call call = call_begin(worker, file);
	guint n_addresses;
	g_autofree gpointer *addresses = g_hash_table_get_keys_as_array(frames, &n_addresses);

	for (size_t done = 0; done < n_addresses; done += NAMES_MAX_ADDRESSES) {
		size_t n = MIN(n_addresses - done, NAMES_MAX_ADDRESSES);
		GVariant *batch = g_variant_new_fixed_array(G_VARIANT_TYPE_UINT64, addresses + done,
							    n, sizeof(*addresses));
		g_autoptr(GVariant) body = g_variant_ref_sink(
			g_variant_new("(tb@at)", file->key, process_gone, batch));
		g_autoptr(GVariant) reply = NULL;

		int r = request(worker, &call, MESSAGE_GET_JIT_NAMES, body, MESSAGE_JIT_NAMES,
				&reply, err);
		if (r < 0)
			return r;
		if (!read_jit_frames(reply, addresses + done, n, frames))
			return give_up(worker, &call, -EBADMSG, err);
	}
	return 0;
}

static char *name_by_offset(const char *path, uint64_t offset)
{
	g_autofree char *base = g_path_get_basename(path);

	return g_strdup_printf("%s+0x%" PRIx64, base, offset);
}

struct frame *worker_unnamed_frame(const char *path, uint64_t offset)
{
	g_autofree char *name = name_by_offset(path, offset);

	return frame_new(path, "", offset, &(struct frame_line){ .function = name }, 1);
}

/* NULL if the worker has broken a limit. */
static struct frame *read_frame(GVariantIter *frames, const char *path, const char *build_id,
				uint64_t offset)
{
	struct frame_line lines[NAMES_MAX_LINES];
	g_autoptr(GVariant) list = NULL;
	g_autofree char *unnamed = NULL;
	uint64_t start;

	if (!g_variant_iter_next(frames, "(t@a(ayayu))", &start, &list))
		return NULL;

	size_t n_lines = g_variant_n_children(list);

	if (n_lines == 0 || n_lines > NAMES_MAX_LINES)
		return NULL;
	for (size_t i = 0; i < n_lines; i++) {
		struct frame_line *line = &lines[i];

		g_variant_get_child(list, i, "(^&ay^&ayu)", &line->function, &line->file,
				    &line->line);
		if (MAX(strlen(line->function), strlen(line->file)) > NAMES_MAX_TEXT_BYTES)
			return NULL;
		if (!*line->function)
			line->function = unnamed = unnamed ?: name_by_offset(path, start);
	}
	return frame_new(path, build_id, offset, lines, n_lines);
}

static int name_batch(struct worker *worker, const struct call *call, const uint64_t *offsets,
		      size_t n_offsets, GPtrArray *named, struct error *err)
{
	g_autoptr(GVariant) body = g_variant_ref_sink(g_variant_new(
		"(tub@at)", call->file->key, downloads_epoch(worker->downloads), call->use_dwarf,
		g_variant_new_fixed_array(G_VARIANT_TYPE_UINT64, offsets, n_offsets,
					  sizeof(*offsets))));
	g_autoptr(GVariantIter) frames = NULL;
	g_autoptr(GVariant) reply = NULL;
	const char *build_id;

	int r = request(worker, call, MESSAGE_GET_NAMES, body, MESSAGE_NAMES, &reply, err);
	if (r < 0)
		return r;

	g_variant_get(reply, "(^&aya(ta(ayayu)))", &build_id, &frames);
	if (!build_id_is_valid(build_id))
		build_id = "";
	for (size_t i = 0; i < n_offsets; i++) {
		struct frame *frame = read_frame(frames, call->file->path, build_id, offsets[i]);

		if (!frame)
			return give_up(worker, call, -EBADMSG, err);
		g_ptr_array_add(named, frame);
	}
	return 0;
}

static int name_all(struct worker *worker, const struct worker_file *file, bool use_dwarf,
		    const uint64_t *offsets, size_t n_offsets, struct frame **ret_frames,
		    struct error *err)
{
	g_autoptr(GPtrArray) named = g_ptr_array_new_with_free_func((GDestroyNotify)frame_unref);
	struct call call = call_begin(worker, file);

	call.use_dwarf = use_dwarf;
	while (named->len < n_offsets) {
		int r = name_batch(worker, &call, offsets + named->len,
				   MIN(n_offsets - named->len, NAMES_MAX_OFFSETS), named, err);
		if (r < 0)
			return r;
	}
	for (size_t i = 0; i < n_offsets; i++)
		ret_frames[i] = frame_ref(named->pdata[i]);
	return 0;
}

static bool may_use_dwarf(const struct worker *worker, uint64_t key)
{
	for (size_t i = 0; i < MIN(worker->n_without_dwarf, MAX_WITHOUT_DWARF); i++)
		if (worker->without_dwarf[i] == key)
			return false;
	return true;
}

int worker_name_frames(struct worker *worker, const struct worker_file *file,
		       const uint64_t *offsets, size_t n_offsets, struct frame **ret_frames,
		       struct error *err)
{
	bool use_dwarf = may_use_dwarf(worker, file->key);
	int r = name_all(worker, file, use_dwarf, offsets, n_offsets, ret_frames, err);

	if (!use_dwarf || (r != -EPIPE && r != -ETIMEDOUT))
		return r;

	struct error first = *err;

	r = name_all(worker, file, false, offsets, n_offsets, ret_frames, err);
	if (r < 0)
		return r;
	log_warn("%s; its frames are named from symbol tables alone", first.message);
	worker->without_dwarf[worker->n_without_dwarf++ % MAX_WITHOUT_DWARF] = file->key;
	return 0;
}
