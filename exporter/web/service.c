#include "exporter/web/service.h"

#include "exporter/base/log.h"
#include "exporter/web/connections.h"
#include "exporter/web/passwords.h"
#include "exporter/web/request.h"
#include "exporter/web/router.h"

/*
 * The memory for a request's headers and its reply's. Above 32KB it is mapped, and so is returned
 * to the kernel when the connection closes.
 */
#define CONNECTION_MEMORY_BYTES (36 << 10)
/* Room for those that have been dropped and are not yet closed. */
#define SPARE_CONNECTIONS 16
/* How long a daemon that is stopping waits for its clients to take their replies. */
#define LAST_REPLIES_US (G_TIME_SPAN_SECOND / 2)

struct service {
	struct router *router;
	struct access *access;
	struct renewal *renewal;
	bool tls;
	struct connections *connections;
	struct passwords *passwords;

	GMutex lock;
	GCond drained, handed_over;
	unsigned int n_threads;
	unsigned int
		n_unanswered; /* calls that were given to a handler, until their reply has gone */
	/*
	 * One idle thread is kept, since starting a thread is much of the cost of a small scrape.
	 */
	bool has_spare;
	struct call *for_spare;
	atomic_bool stopping;
};

struct client {
	struct connection *connection;
	struct web_settings *handshake; /* those that its TLS session uses */
};

/* While its handler runs, the connection is suspended and all this belongs to that thread. */
struct call {
	struct service *service;
	struct client *client;
	struct MHD_Connection *handle;
	struct web_settings *settings;
	struct http_request *request;
	const char *path;
	struct visit visit;
	bool handled;
};

struct service *service_new(struct router *router, struct access *access, struct renewal *renewal,
			    bool tls)
{
	struct service *service = g_new0(struct service, 1);

	service->router = router;
	service->access = access;
	service->renewal = renewal;
	service->tls = tls;
	service->connections = connections_new(tls);
	service->passwords = passwords_new();
	g_mutex_init(&service->lock);
	g_cond_init(&service->drained);
	g_cond_init(&service->handed_over);
	return service;
}

void service_drain(struct service *service)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&service->lock);

	service->stopping = true;
	g_cond_signal(&service->handed_over);
	while (service->n_threads)
		g_cond_wait(&service->drained, &service->lock);

	int64_t deadline_us = g_get_monotonic_time() + LAST_REPLIES_US;

	while (service->n_unanswered &&
	       g_cond_wait_until(&service->drained, &service->lock, deadline_us))
		;
}

void service_free(struct service *service)
{
	if (!service)
		return;
	connections_free(service->connections);
	passwords_free(service->passwords);
	g_cond_clear(&service->drained);
	g_cond_clear(&service->handed_over);
	g_mutex_clear(&service->lock);
	g_free(service);
}

static gnutls_session_t session_of(struct MHD_Connection *handle)
{
	return MHD_get_connection_info(handle, MHD_CONNECTION_INFO_GNUTLS_SESSION)->tls_session;
}

static void on_connection(void *context, struct MHD_Connection *handle, void **state,
			  enum MHD_ConnectionNotificationCode code)
{
	struct service *service = context;
	struct client *client = *state;

	if (code == MHD_CONNECTION_NOTIFY_CLOSED) {
		connection_remove(client->connection);
		web_settings_unref(client->handshake);
		g_free(client);
		return;
	}

	*state = client = g_new0(struct client, 1);
	client->connection = connection_add(
		service->connections,
		MHD_get_connection_info(handle, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd);
	if (service->tls) {
		client->handshake = renewal_current(service->renewal);
		tls_prepare(client->handshake->tls, session_of(handle));
	}
}

static void advance(const struct call *call, enum connection_phase phase)
{
	connection_advance(call->client->connection, phase, http_request_held_bytes(call->request));
}

static void on_sending(void *call)
{
	advance(call, CONNECTION_REPLY);
}

static struct call *call_new(struct service *service, struct MHD_Connection *handle)
{
	struct call *call = g_new0(struct call, 1);

	call->service = service;
	call->handle = handle;
	call->client =
		MHD_get_connection_info(handle, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
	call->settings = renewal_current(service->renewal);
	call->request = http_request_new(handle, &service->stopping);
	http_request_on_sending(call->request, on_sending, call);

	const GPtrArray *headers = call->settings->headers;

	for (guint i = 0; i < headers->len; i += 2)
		http_add_header(call->request, headers->pdata[i], headers->pdata[i + 1]);
	return call;
}

static void count_answer(struct service *service)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&service->lock);

	if (--service->n_unanswered == 0)
		g_cond_signal(&service->drained);
}

static void on_completed(void *context G_GNUC_UNUSED, struct MHD_Connection *handle G_GNUC_UNUSED,
			 void **state, enum MHD_RequestTerminationCode code G_GNUC_UNUSED)
{
	struct call *call = g_steal_pointer(state);

	if (!call)
		return;
	if (call->handled)
		count_answer(call->service);
	connection_advance(call->client->connection, CONNECTION_IDLE, 0);
	http_request_free(call->request);
	web_settings_unref(call->settings);
	g_free(call);
}

/*
 * Resumes the connection to send the reply. Returns the thread's next call, or NULL if it is to
 * end.
 */
static struct call *finish_call(struct service *service, struct call *call)
{
	/* The lock holds this back until start_handler() has suspended the connection. */
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&service->lock);

	MHD_resume_connection(call->handle);
	if (!service->has_spare) {
		service->has_spare = true;
		while (!service->for_spare && !service->stopping)
			g_cond_wait(&service->handed_over, &service->lock);
		service->has_spare = false;
		if (service->for_spare)
			return g_steal_pointer(&service->for_spare);
	}
	if (--service->n_threads == 0)
		g_cond_signal(&service->drained);
	return NULL;
}

static void *run_handlers(void *first)
{
	struct service *service = ((struct call *)first)->service;

	for (struct call *call = first; call; call = finish_call(service, call)) {
		if (passwords_admit(service->passwords, call->settings->users, call->request))
			router_dispatch(service->router, service->access, call->path, &call->visit,
					call->request);
		/* Counts the reply at once: the address's thread may be slow to take it. */
		advance(call, CONNECTION_REPLY);
	}
	return NULL;
}

/* Under the lock. */
static bool give_to_a_thread(struct service *service, struct call *call)
{
	if (service->has_spare && !service->for_spare) {
		service->for_spare = call;
		g_cond_signal(&service->handed_over);
		return true;
	}

	g_autoptr(GThread) thread = g_thread_try_new("http-handler", run_handlers, call, NULL);

	service->n_threads += thread != NULL;
	return thread;
}

/* Fails the request if it cannot. */
static bool start_handler(struct call *call)
{
	struct service *service = call->service;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&service->lock);

	if (service->stopping) {
		http_fail(call->request, MHD_HTTP_SERVICE_UNAVAILABLE, "cpulens is stopping");
		return false;
	}
	call->handled = true;
	service->n_unanswered++;
	advance(call, CONNECTION_HANDLER);
	if (!give_to_a_thread(service, call)) {
		http_fail(call->request, MHD_HTTP_SERVICE_UNAVAILABLE,
			  "cpulens is at its limit of tasks, and cannot start a thread");
		return false;
	}
	MHD_suspend_connection(call->handle);
	return true;
}

/* A connection can outlast the settings that let its client in. */
static bool is_still_admitted(const struct call *call)
{
	return !call->service->tls || call->settings == call->client->handshake ||
	       tls_admits(call->settings->tls, session_of(call->handle));
}

/* It is used only if the call is still admitted, and any password has turned out right. */
static struct visit visit_of(const struct call *call, const char *method)
{
	bool tls = call->service->tls;

	return (struct visit){
		.method = method,
		.fd = MHD_get_connection_info(call->handle, MHD_CONNECTION_INFO_CONNECTION_FD)
			      ->connect_fd,
		.tls = tls,
		.authenticated =
			call->settings->users->len ||
			(tls && tls_identifies(call->settings->tls, session_of(call->handle))),
	};
}

/*
 * Called once for the headers, once for each piece of the body, once at the end, and once more when
 * the handler has run. A reply before the end closes the connection.
 */
static enum MHD_Result on_request(void *service, struct MHD_Connection *handle, const char *path,
				  const char *method, const char *version G_GNUC_UNUSED,
				  const char *body, size_t *body_bytes, void **state)
{
	struct call *call = *state;

	if (!call) {
		*state = call = call_new(service, handle);
		call->visit = visit_of(call, method);
		call->path = path;
		if (!is_still_admitted(call))
			return MHD_NO;
		advance(call, CONNECTION_BODY);
		if (!http_request_refuse(call->request))
			return MHD_YES;
	} else if (*body_bytes) {
		http_request_add_body(call->request, body, *body_bytes);
		*body_bytes = 0;
		advance(call, CONNECTION_BODY);
		return MHD_YES;
	} else if (!call->handled && !http_request_refuse(call->request) && start_handler(call)) {
		return MHD_YES;
	}
	advance(call, CONNECTION_REPLY);
	return http_request_send(call->request);
}

/* Any client can cause these, so they are for debugging only. */
G_GNUC_PRINTF(2, 0)
static void on_log(void *context G_GNUC_UNUSED, const char *format, va_list args)
{
	g_autofree char *message = g_strdup_vprintf(format, args);

	log_debug("HTTP: %s", g_strchomp(message));
}

/* The library wants some source of certificates, though each session is given its own. */
static int no_certificate(void)
{
	return -1;
}

struct MHD_Daemon *service_attach(struct service *service, int fd)
{
	const unsigned int flags = MHD_USE_POLL_INTERNAL_THREAD | MHD_ALLOW_SUSPEND_RESUME |
				   MHD_USE_ERROR_LOG | (service->tls ? MHD_USE_TLS : 0);
	struct MHD_OptionItem options[] = {
		{ MHD_OPTION_LISTEN_SOCKET, fd, NULL },
		{ MHD_OPTION_CONNECTION_LIMIT,
		  connections_limit(service->connections) + SPARE_CONNECTIONS, NULL },
		{ MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_MEMORY_BYTES, NULL },
		{ MHD_OPTION_NOTIFY_CONNECTION, (intptr_t)on_connection, service },
		{ MHD_OPTION_NOTIFY_COMPLETED, (intptr_t)on_completed, NULL },
		{ service->tls ? MHD_OPTION_HTTPS_CERT_CALLBACK : MHD_OPTION_END, 0,
		  no_certificate },
		{ MHD_OPTION_END, 0, NULL },
	};

	return MHD_start_daemon(flags, 0, NULL, NULL, on_request, service,
				MHD_OPTION_EXTERNAL_LOGGER, on_log, NULL, MHD_OPTION_ARRAY, options,
				MHD_OPTION_END);
}
