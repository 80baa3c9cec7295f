/* The worker process. It answers one request at a time. */
#include <malloc.h>
#include <poll.h>
#include <sys/prctl.h>

#include "exporter/base/clock.h"
#include "exporter/worker/method.h"
#include "exporter/worker/sandbox.h"

#define MEASURE_AFTER_CLOCKS (CLOCKS_PER_SEC / 50)
#define MMAP_THRESHOLD_BYTES (128 << 10)

static const struct channel to_daemon = { STDIN_FILENO, -1, INT64_MAX };

struct server {
	const struct worker_method *const *methods;
	GPtrArray *caches; /* by method; NULL outside the sandbox */
	uint32_t idle_limit_ms;
	clock_t measured; /* the CPU time at which the heap was last measured */
};

void worker_query(GVariant *query, struct message *ret_files)
{
	if (message_send(&to_daemon, &(struct message){ MESSAGE_QUERY, .body = query }) < 0)
		return;
	for (;;) {
		AUTO_MESSAGE struct message file = {};

		if (message_receive(&to_daemon, &file) < 0 || !file.n_fds)
			return;
		ret_files->fds[ret_files->n_fds++] = file.fds[--file.n_fds];
	}
}

static struct message failure(const struct error *err)
{
	return (struct message){ MESSAGE_FAILED, .body = g_variant_new_bytestring(err->message) };
}

/* Returns the index of the method, or -1. One that reads files never runs outside the sandbox. */
static int find_method(const struct server *server, const char *name, GVariant *request)
{
	for (int i = 0; server->methods[i]; i++) {
		const struct worker_method *method = server->methods[i];

		if (g_str_equal(method->name, name) && method->needs_network == !server->caches &&
		    g_variant_is_of_type(request, G_VARIANT_TYPE(method->request_type)))
			return i;
	}
	return -1;
}

static struct message answer(const struct server *server, const struct message *call)
{
	struct worker_request request = { .fd = call->n_fds ? call->fds[0] : -1, .reply_fd = -1 };
	g_autoptr(GVariant) body = NULL;
	GVariant *reply = NULL;
	const char *name;
	struct error err;

	g_variant_get(call->body, "(&stv)", &name, &request.key, &body);

	int index = find_method(server, name, body);

	if (index < 0) {
		error_set(&err, 0, "the worker has no method %s for this request", name);
		return failure(&err);
	}
	request.body = body;
	request.cache = server->caches ? server->caches->pdata[index] : NULL;
	if (server->methods[index]->handle(&request, &reply, &err) < 0)
		return failure(&err);
	return (struct message){
		MESSAGE_REPLY, reply, request.reply_fd >= 0, { request.reply_fd }
	};
}

static void forget(const struct server *server, GVariant *body)
{
	size_t n_keys;
	const uint64_t *keys = g_variant_get_fixed_array(body, &n_keys, sizeof(*keys));

	for (size_t i = 0; server->methods[i]; i++)
		for (size_t k = 0; server->methods[i]->cache_forget && k < n_keys; k++)
			server->methods[i]->cache_forget(server->caches->pdata[i], keys[k]);
}

/* Measuring the heap costs more than a small request, and the heap only grows with CPU time. */
static void trim_caches(struct server *server)
{
	bool may_measure = clock() - server->measured > MEASURE_AFTER_CLOCKS;

	for (size_t i = 0; server->methods[i]; i++)
		if (server->methods[i]->cache_trim)
			server->methods[i]->cache_trim(server->caches->pdata[i], may_measure);
	if (may_measure) {
		malloc_trim(0);
		server->measured = clock();
	}
}

static bool await_message(const struct server *server, struct message *ret)
{
	struct pollfd daemon = { .fd = to_daemon.socket, .events = POLLIN };

	/* A hangup also covers a daemon that died before the sandbox asked to die with it. */
	return TEMP_FAILURE_RETRY(poll(&daemon, 1, server->idle_limit_ms)) > 0 &&
	       daemon.revents == POLLIN && message_receive(&to_daemon, ret) == 0;
}

static void serve_in_sandbox(struct server *server)
{
	struct error err;
	bool confined = sandbox_enter(&err) == 0;

	for (;;) {
		AUTO_MESSAGE struct message message = {};

		if (!await_message(server, &message))
			return;
		if (message.kind == MESSAGE_FORGET) {
			forget(server, message.body);
			trim_caches(server);
			continue;
		}

		struct message reply = confined ? answer(server, &message) : failure(&err);

		/* Closing can hang, and must then do so in the call that brought the file. */
		message_clear(&message);
		if (message_send(&to_daemon, &reply) < 0)
			return;
		trim_caches(server);
	}
}

static void serve_with_network(const struct server *server, const struct message *call)
{
	struct error err;
	struct message reply =
		sandbox_drop_privileges(&err) == 0 ? answer(server, call) : failure(&err);

	message_send(&to_daemon, &reply);
}

static GPtrArray *caches_new(const struct worker_method *const *methods, int64_t idle_limit_ns)
{
	GPtrArray *caches = g_ptr_array_new();

	for (; *methods; methods++)
		g_ptr_array_add(caches, (*methods)->cache_new ?
						(*methods)->cache_new(idle_limit_ns) :
						NULL);
	return caches;
}

int worker_main(const struct worker_method *const *methods)
{
	struct server server = { .methods = methods };
	AUTO_MESSAGE struct message first = {};

	if (message_receive(&to_daemon, &first) < 0) {
		fputs("cpulens worker: only the daemon runs this command\n", stderr);
		return EXIT_FAILURE;
	}

	prctl(PR_SET_NAME, "cpulens-worker");
	/* A fixed threshold keeps large blocks out of the heap, so that freeing returns them. */
	mallopt(M_MMAP_THRESHOLD, MMAP_THRESHOLD_BYTES);
	if (first.kind == MESSAGE_CALL) {
		serve_with_network(&server, &first);
	} else {
		server.idle_limit_ms = g_variant_get_uint32(first.body);
		server.caches = caches_new(methods, server.idle_limit_ms * NS_PER_MS);
		serve_in_sandbox(&server);
	}
	/* Exit handlers, such as LeakSanitizer's, need more than the sandbox allows. */
	_exit(EXIT_SUCCESS);
}
