/* Starts and stops a worker, and exchanges requests with it. */
#include "exporter/worker/worker.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "exporter/base/clock.h"
#include "exporter/base/path_fd.h"
#include "exporter/worker/child.h"
#include "exporter/worker/method.h"

#define CALL_LIMIT_MS 20000
#define IDLE_LIMIT_MS 60000
#define EXIT_WAIT_MS 100

/* An operator or the OOM killer can cause one death. After this many, the file is to blame. */
#define MAX_DEATHS 3

struct worker {
	char *program;
	unsigned call_limit_ms, idle_limit_ms;
	int cancel_fd;
	int cancelled; /* atomic */
	struct child child;
	struct meter *meter;
	GList *states; /* struct method_state */
};

struct method_state {
	const struct worker_method *method;
	void *state;
};

struct worker *worker_new(const struct worker_options *options)
{
	struct worker *worker = g_new0(struct worker, 1);

	worker->program = g_strdup(options->program);
	worker->meter = options->meter ? meter_ref(options->meter) : NULL;
	worker->call_limit_ms = options->call_limit_ms ?: CALL_LIMIT_MS;
	worker->idle_limit_ms = options->idle_limit_ms ?: IDLE_LIMIT_MS;
	/* If this fails, cancelling still works, but waits for the call in progress. */
	worker->cancel_fd = eventfd(0, EFD_CLOEXEC);
	return worker;
}

static void method_state_free(void *data)
{
	struct method_state *slot = data;

	g_clear_pointer(&slot->state, slot->method->state_free);
	g_free(slot);
}

void worker_free(struct worker *worker)
{
	if (!worker)
		return;
	child_stop(&worker->child, 0);
	g_list_free_full(worker->states, method_state_free);
	g_clear_pointer(&worker->meter, meter_unref);
	fd_clear(&worker->cancel_fd);
	g_free(worker->program);
	g_free(worker);
}

void worker_cancel(struct worker *worker)
{
	g_atomic_int_set(&worker->cancelled, true);
	eventfd_write(worker->cancel_fd, 1);
}

const char *worker_program(const struct worker *worker)
{
	return worker->program;
}

int worker_cancel_fd(const struct worker *worker)
{
	return worker->cancel_fd;
}

struct worker_call worker_call_begin(struct worker *worker, const struct worker_method *method,
				     const struct worker_file *file)
{
	return (struct worker_call){ worker, method, file,
				     clock_monotonic_ns() + worker->call_limit_ms * NS_PER_MS };
}

void **worker_call_state(const struct worker_call *call)
{
	struct method_state *slot;

	for (GList *link = call->worker->states; link; link = link->next) {
		slot = link->data;
		if (slot->method == call->method)
			return &slot->state;
	}
	slot = g_new0(struct method_state, 1);
	slot->method = call->method;
	call->worker->states = g_list_prepend(call->worker->states, slot);
	return &slot->state;
}

GVariant *worker_call_body(const struct worker_method *method, uint64_t key, GVariant *request)
{
	return g_variant_new("(stv)", method->name, key, request ?: g_variant_new("()"));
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

	/*
	 * If the message cannot be sent, hang up: the worker then exits, which unmaps everything.
	 */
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

static int answer_query(const struct worker_call *call, const struct channel *channel,
			const struct message *query)
{
	g_autoptr(GVariant) body = message_body_as(query, call->method->query_type);
	AUTO_MESSAGE struct message files = {};

	int r = call->method->answer_query(call, body, &files);
	if (r < 0)
		return r;
	for (size_t i = 0; i < files.n_fds; i++) {
		r = send_with_file(channel, MESSAGE_FILE, NULL, files.fds[i]);
		if (r < 0 && r != -ENOENT)
			return r;
	}
	return message_send(channel, &(struct message){ .kind = MESSAGE_FILE });
}

static int exchange(const struct worker_call *call, GVariant *body, struct message *reply)
{
	struct channel channel = channel_of(call->worker, call->deadline_ns);
	int queries_left = call->method->max_queries;
	int r = send_with_file(&channel, MESSAGE_CALL, body, call->file->fd);

	while (r == 0) {
		r = message_receive(&channel, reply);
		if (r < 0 || reply->kind != MESSAGE_QUERY)
			break;
		r = queries_left-- > 0 ? answer_query(call, &channel, reply) : -EBADMSG;
		message_clear(reply);
	}
	return r;
}

/* Stops a worker that has failed a call with `code`. Returns -EAGAIN if it only exited when idle.
 */
static int give_up(const struct worker_call *call, int code, struct error *err)
{
	struct worker *worker = call->worker;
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

int worker_call_reject(const struct worker_call *call, struct error *err)
{
	return give_up(call, -EBADMSG, err);
}

static int ensure_running(const struct worker_call *call, struct error *err)
{
	struct worker *worker = call->worker;
	struct channel channel = channel_of(worker, 0);

	if (g_atomic_int_get(&worker->cancelled))
		return give_up(call, -ECANCELED, err);
	/* A healthy worker sends nothing between calls. */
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
	r = message_send(&channel, &(struct message){ MESSAGE_START, .body = job });
	return r < 0 ? give_up(call, r, err) : 0;
}

int worker_call_send(const struct worker_call *call, GVariant *request, GVariant **ret_reply,
		     struct error *err)
{
	g_autoptr(GVariant) body =
		g_variant_ref_sink(worker_call_body(call->method, call->file->key, request));
	AUTO_MESSAGE struct message reply = {};
	int deaths = 0, r;

	/* A worker can exit for being idle just as the request is sent. */
	do {
		r = ensure_running(call, err);
		if (r < 0)
			continue;
		r = exchange(call, body, &reply);
		if (r == -ENOENT)
			return error_set(err, r, "cannot open %s", call->file->path);
		if (r < 0)
			r = give_up(call, r, err);
	} while ((r == -EAGAIN || (r == -EPIPE && ++deaths < MAX_DEATHS)) &&
		 clock_monotonic_ns() < call->deadline_ns);

	if (r < 0)
		return r;
	if (reply.kind == MESSAGE_FAILED)
		return error_set(err, -ENOEXEC, "cannot read %s: %.200s", call->file->path,
				 g_variant_get_bytestring(reply.body));
	if (reply.kind != MESSAGE_REPLY)
		return give_up(call, -EBADMSG, err);
	*ret_reply = message_body_as(&reply, call->method->reply_type);
	return 0;
}
