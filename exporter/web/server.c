#include "exporter/web/server.h"

#include <errno.h>

#include "exporter/base/cleanup.h"
#include "exporter/base/log.h"
#include "exporter/config/config.h"
#include "exporter/web/listen.h"
#include "exporter/web/request.h"
#include "exporter/web/router.h"

#define MAX_CONNECTIONS 1024 /* on each address */
#define MAX_HEADER_BYTES (32 << 10)
/* Above the usual scrape intervals, so that Prometheus keeps its connection. */
#define IDLE_TIMEOUT_SECONDS 75

struct listener {
	char *address;
	int fd; /* until `daemon` takes it over */
	struct MHD_Daemon *daemon;
};

struct server {
	GArray *listeners; /* struct listener */
	struct router *router;
	atomic_bool stopping;
};

DEFINE_AUTO(struct server, server_free)

static void listener_clear(void *data)
{
	struct listener *listener = data;

	if (listener->daemon)
		MHD_stop_daemon(listener->daemon);
	fd_clear(&listener->fd);
	g_free(listener->address);
}

int server_new(const char *const *addresses, struct server **ret, struct error *err)
{
	AUTO(server_free) struct server *server = g_new0(struct server, 1);

	server->listeners = g_array_new(FALSE, FALSE, sizeof(struct listener));
	g_array_set_clear_func(server->listeners, listener_clear);
	for (; *addresses; addresses++) {
		struct listener listener = { .fd = listen_open(*addresses, err) };

		if (listener.fd < 0)
			return listener.fd;
		listener.address = g_strdup(*addresses);
		g_array_append_val(server->listeners, listener);
	}
	*ret = g_steal_pointer(&server);
	return 0;
}

int server_open(const struct config *config, struct server **ret, struct error *err)
{
	if (!config_number(config, "web.systemd-socket"))
		return server_new(config_list(config, "web.listen-address"), ret, err);

	int count = listen_inherit(err);
	int r = count < 0 ? count : server_new((const char *[]){ NULL }, ret, err);

	for (int i = 0; r == 0 && i < count; i++) {
		struct listener listener = { .fd = LISTEN_FIRST_INHERITED_FD + i };

		listener.address = listen_name(listener.fd);
		g_array_append_val((*ret)->listeners, listener);
	}
	return r;
}

void server_free(struct server *server)
{
	if (!server)
		return;
	server->stopping = true;
	g_array_unref(server->listeners);
	g_free(server);
}

/*
 * Called once for the headers, once for each piece of the body, and once at the end. A reply before
 * the end closes the connection.
 */
static enum MHD_Result on_request(void *context, struct MHD_Connection *connection,
				  const char *path, const char *method,
				  const char *version G_GNUC_UNUSED, const char *body,
				  size_t *body_bytes, void **state)
{
	struct server *server = context;
	struct http_request *request = *state;

	if (!request) {
		*state = request = http_request_new(connection, &server->stopping);
		return http_request_refuse(request) ? http_request_send(request) : MHD_YES;
	}
	if (*body_bytes) {
		http_request_add_body(request, body, *body_bytes);
		*body_bytes = 0;
		return MHD_YES;
	}
	if (!http_request_refuse(request))
		router_dispatch(server->router, method, path, request);
	return http_request_send(request);
}

static void on_completed(void *context G_GNUC_UNUSED,
			 struct MHD_Connection *connection G_GNUC_UNUSED, void **state,
			 enum MHD_RequestTerminationCode code G_GNUC_UNUSED)
{
	http_request_free(g_steal_pointer(state));
}

/* Any client can cause these, so they are for debugging only. */
G_GNUC_PRINTF(2, 0)
static void on_log(void *context G_GNUC_UNUSED, const char *format, va_list args)
{
	g_autofree char *message = g_strdup_vprintf(format, args);

	log_debug("HTTP: %s", g_strchomp(message));
}

int server_start(struct server *server, struct router *router, struct error *err)
{
	const unsigned int flags = MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD |
				   MHD_USE_ITC | MHD_USE_ERROR_LOG;

	server->router = router;
	for (guint i = 0; i < server->listeners->len; i++) {
		struct listener *listener = &g_array_index(server->listeners, struct listener, i);
		struct MHD_OptionItem options[] = {
			{ MHD_OPTION_LISTEN_SOCKET, g_steal_fd(&listener->fd), NULL },
			{ MHD_OPTION_CONNECTION_LIMIT, MAX_CONNECTIONS, NULL },
			{ MHD_OPTION_CONNECTION_MEMORY_LIMIT, MAX_HEADER_BYTES, NULL },
			{ MHD_OPTION_CONNECTION_TIMEOUT, IDLE_TIMEOUT_SECONDS, NULL },
			{ MHD_OPTION_NOTIFY_COMPLETED, (intptr_t)on_completed, NULL },
			{ MHD_OPTION_END, 0, NULL },
		};

		listener->daemon = MHD_start_daemon(flags, 0, NULL, NULL, on_request, server,
						    MHD_OPTION_EXTERNAL_LOGGER, on_log, NULL,
						    MHD_OPTION_ARRAY, options, MHD_OPTION_END);
		if (!listener->daemon)
			return error_set(err, -EIO, "cannot serve on %s: %m", listener->address);
		log_info("listening on %s", listener->address);
	}
	return 0;
}
