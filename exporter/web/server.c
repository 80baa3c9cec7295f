#include "exporter/web/server.h"

#include <errno.h>

#include "exporter/base/log.h"
#include "exporter/config/config.h"
#include "exporter/web/access.h"
#include "exporter/web/listen.h"
#include "exporter/web/service.h"

struct listener {
	int fd; /* until `daemon` takes it over */
	struct MHD_Daemon *daemon;
};

struct server {
	const struct config *config;
	struct access *access;
	GArray *listeners; /* struct listener */
	struct renewal *renewal;
	struct service *service;
};

DEFINE_AUTO(struct server, server_free)

static void listener_clear(void *data)
{
	struct listener *listener = data;

	if (listener->daemon)
		MHD_stop_daemon(listener->daemon);
	fd_clear(&listener->fd);
}

static int bind_addresses(struct server *server, const char *const *addresses, struct error *err)
{
	for (; *addresses; addresses++) {
		struct listener listener = { .fd = listen_open(*addresses, err) };

		if (listener.fd < 0)
			return listener.fd;
		g_array_append_val(server->listeners, listener);
	}
	return 0;
}

static int inherit_sockets(struct server *server, struct error *err)
{
	int count = listen_inherit(err);

	for (int i = 0; i < count; i++) {
		struct listener listener = { .fd = LISTEN_FIRST_INHERITED_FD + i };

		g_array_append_val(server->listeners, listener);
	}
	return MIN(count, 0);
}

int server_open(const struct config *config, struct server **ret, struct error *err)
{
	AUTO(server_free) struct server *server = g_new0(struct server, 1);

	server->config = config;
	server->listeners = g_array_new(FALSE, FALSE, sizeof(struct listener));
	g_array_set_clear_func(server->listeners, listener_clear);

	int r = config_number(config, "web.systemd-socket") ?
			inherit_sockets(server, err) :
			bind_addresses(server, config_list(config, "web.listen-address"), err);

	if (r == 0)
		r = renewal_new(config_text(config, "web.config.file"), &server->renewal, err);
	if (r == 0)
		*ret = g_steal_pointer(&server);
	return r;
}

void server_free(struct server *server)
{
	if (!server)
		return;
	if (server->service)
		service_drain(server->service);
	g_array_unref(server->listeners);
	service_free(server->service);
	access_free(server->access);
	renewal_free(server->renewal);
	g_free(server);
}

static void log_exposure(const struct config *config, const char *name)
{
	g_autofree char *networks =
		g_strjoinv(", ", (char **)config_list(config, "web.trusted-network"));

	if (*networks)
		log_warn(
			"anyone in %s who can reach %s can read profiles, which reveal this host's processes, containers, file paths and function names, and when each was busy; to narrow that, require a password or a client certificate with --web.config.file",
			networks, name);
	else
		log_warn(
			"anyone who can reach %s can read the metrics, which name this host's cgroups; other hosts get profiles only with credentials from --web.config.file, or from a --web.trusted-network",
			name);
}

int server_start(struct server *server, struct router *router, struct error *err)
{
	AUTO(web_settings_unref) struct web_settings *settings = renewal_current(server->renewal);
	bool must_authenticate = web_settings_authenticate(settings);
	g_autofree char *readers = access_describe(server->config, must_authenticate);

	log_info("profiles are open to %s", readers);
	access_warn_of_groups(server->config);
	server->access = access_new(server->config);
	server->service = service_new(router, server->access, server->renewal, settings->tls);
	for (guint i = 0; i < server->listeners->len; i++) {
		struct listener *listener = &g_array_index(server->listeners, struct listener, i);
		g_autofree char *name = listen_name(listener->fd);
		bool exposed = !listen_is_local(listener->fd) && !must_authenticate;

		listener->daemon = service_attach(server->service, g_steal_fd(&listener->fd));
		if (!listener->daemon)
			return error_set(err, -EIO, "cannot serve on %s: %m", name);
		log_info("listening on %s%s", name, settings->tls ? " with TLS" : "");
		if (exposed)
			log_exposure(server->config, name);
	}
	return 0;
}
