/* A worker's life, and the exchange of one request with it. */
#include "exporter/worker/call.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "exporter/base/clock.h"
#include "exporter/base/path_fd.h"
#include "exporter/symbolize/debug_files.h"

#define CALL_LIMIT_MS 20000
#define IDLE_LIMIT_MS 60000
#define EXIT_WAIT_MS 100

/* An operator or the out-of-memory killer can cause one death. This many are the file's fault. */
#define MAX_DEATHS 3

/* A debug file and its supplement, each on this host and then from debuginfod. */
#define MAX_QUERIES 4

struct worker *worker_new(const struct worker_options *options)
{
	struct worker *worker = g_new0(struct worker, 1);

	worker->program = g_strdup(options->program);
	worker->debug_directory = g_strdup(options->debug_directory ?: "");
	worker->debuginfod_urls = g_strdup(options->debuginfod_urls ?: "");
	worker->meter = options->meter ? meter_ref(options->meter) : NULL;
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
	g_clear_pointer(&worker->meter, meter_unref);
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

struct call call_begin(const struct worker *worker, const struct worker_file *file)
{
	return (struct call){ file, .deadline_ns = clock_monotonic_ns() +
						   worker->call_limit_ms * NS_PER_MS };
}

static struct channel channel_of(const struct worker *worker, int64_t deadline_ns)
{
	return (struct channel){ worker->child.socket, worker->cancel_fd, deadline_ns };
}

void worker_forget(struct worker *worker, const GArray *keys)
{
	if (!worker->child.reaper)
		return;

	struct channel channel = channel_of(worker, 0);
	GVariant *body = g_variant_new_fixed_array(G_VARIANT_TYPE_UINT64, keys->data, keys->len,
						   sizeof(uint64_t));

	/* A worker that cannot be told exits when it is hung up on, and so unmaps everything. */
	if (message_send(&channel, &(struct message){ MESSAGE_FORGET, .body = body }) < 0)
		shutdown(worker->child.socket, SHUT_RDWR);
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

int call_give_up(struct worker *worker, const struct call *call, int code, struct error *err)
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
		return call_give_up(worker, call, -ECANCELED, err);
	/* Between calls, a worker that is well says nothing. */
	if (worker->child.reaper && message_wait(&channel) == -ETIMEDOUT)
		return 0;
	child_stop(&worker->child, 0);

	int r = child_start(&worker->child, worker->program, err);

	/* -EAGAIN would have the call try again at once. */
	if (r < 0)
		return r == -EAGAIN ? -ENOMEM : r;
	if (worker->meter)
		meter_add(worker->meter, worker->child.pid);

	GVariant *job = g_variant_new_uint32(worker->idle_limit_ms);

	channel = channel_of(worker, call->deadline_ns);
	r = message_send(&channel, &(struct message){ MESSAGE_PARSE, .body = job });
	return r < 0 ? call_give_up(worker, call, r, err) : 0;
}

int call_request(struct worker *worker, const struct call *call, enum message_kind kind,
		 GVariant *body, enum message_kind expected, GVariant **ret, struct error *err)
{
	struct message message = { .kind = kind, .body = body };
	AUTO_MESSAGE struct message reply = {};
	int deaths = 0, r;

	/* A worker can leave for being idle just as the request is sent. */
	do {
		r = ensure_running(worker, call, err);
		if (r < 0)
			continue;
		r = exchange(worker, call, &message, &reply);
		if (r == -ENOENT)
			return error_set(err, r, "cannot open %s", call->file->path);
		if (r < 0)
			r = call_give_up(worker, call, r, err);
	} while ((r == -EAGAIN || (r == -EPIPE && ++deaths < MAX_DEATHS)) &&
		 clock_monotonic_ns() < call->deadline_ns);

	if (r < 0)
		return r;
	if (reply.kind == MESSAGE_FAILED)
		return error_set(err, -ENOEXEC, "cannot read %s: %.200s", call->file->path,
				 g_variant_get_bytestring(reply.body));
	if (reply.kind != expected)
		return call_give_up(worker, call, -EBADMSG, err);
	*ret = g_steal_pointer(&reply.body);
	return 0;
}
