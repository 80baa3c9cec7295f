#include "exporter/web/listen.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <netinet/in.h>
#include <stdio.h>
#include <string.h>

int listen_address_parse(const char *text, struct listen_address *ret, struct error *err)
{
	const char *colon = strrchr(text, ':');
	size_t length = colon ? colon - text : 0;
	bool bracketed = length > 2 && text[0] == '[' && colon[-1] == ']';
	guint64 port;

	if (!colon || length >= sizeof(ret->host) || (!bracketed && strcspn(text, ":[]/") < length))
		return error_set(
			err, -EINVAL,
			"\"%s\" is not an address such as 127.0.0.1:19747, [::1]:19747 or :19747",
			text);
	if (!g_ascii_string_to_unsigned(colon + 1, 10, 1, UINT16_MAX, &port, NULL))
		return error_set(err, -EINVAL, "\"%s\" has no port from 1 to 65535", text);

	g_strlcpy(ret->host, text + bracketed, length - 2 * bracketed + 1);
	snprintf(ret->port, sizeof(ret->port), "%u", (uint16_t)port);
	return 0;
}

static int listen_at(const struct addrinfo *info)
{
	AUTO_CLOSE int fd = socket(info->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	const int on = 1, off = 0;

	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) < 0)
		return -errno;
	if (info->ai_family == AF_INET6 &&
	    setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof(off)) < 0)
		return -errno;
	if (bind(fd, info->ai_addr, info->ai_addrlen) < 0 || listen(fd, SOMAXCONN) < 0)
		return -errno;
	return g_steal_fd(&fd);
}

/* Tries the addresses of one family, and those of the other only if that one cannot be had. */
static int listen_preferring(const struct addrinfo *list, int family)
{
	int r = -EAFNOSUPPORT;

	for (const struct addrinfo *info = list; info && r == -EAFNOSUPPORT; info = info->ai_next)
		if (info->ai_family == family)
			r = listen_at(info);
	for (const struct addrinfo *info = list; info && r == -EAFNOSUPPORT; info = info->ai_next)
		r = listen_at(info);
	return r;
}

int listen_open(const char *text, struct error *err)
{
	const struct addrinfo hints = { .ai_flags = AI_PASSIVE, .ai_socktype = SOCK_STREAM };
	AUTO(freeaddrinfo) struct addrinfo *list = NULL;
	struct listen_address address = { 0 };
	int r = listen_address_parse(text, &address, err);

	if (r < 0)
		return r;
	r = getaddrinfo(*address.host ? address.host : NULL, address.port, &hints, &list);
	if (r != 0)
		return error_set(err, -EINVAL, "cannot listen on %s: %s", text, gai_strerror(r));

	/* As in Go: a name means its IPv4 address, and IPv6's wildcard serves both. */
	r = listen_preferring(list, *address.host ? AF_INET : AF_INET6);
	if (r == -EADDRINUSE)
		return error_set(
			err, r,
			"cannot listen on %s: the address is already in use; stop what holds it, or choose another with --web.listen-address",
			text);
	if (r < 0)
		return error_set(err, r, "cannot listen on %s: %s", text, g_strerror(-r));
	return r;
}

/* 0 unless the variable holds a positive number. */
static int environment_number(const char *name)
{
	guint64 number = 0;

	g_ascii_string_to_unsigned(g_getenv(name) ?: "", 10, 1, INT_MAX, &number, NULL);
	return number;
}

static int socket_option(int fd, int name)
{
	int value;
	socklen_t size_bytes = sizeof(value);

	return getsockopt(fd, SOL_SOCKET, name, &value, &size_bytes) < 0 ? -1 : value;
}

int listen_inherit(struct error *err)
{
	int count = environment_number("LISTEN_FDS");

	if (!count || environment_number("LISTEN_PID") != getpid())
		return error_set(
			err, -ENOENT,
			"--web.systemd-socket: systemd passed no socket; start cpulens through its socket unit, or leave the flag out");

	for (int i = 0; i < count; i++) {
		int fd = LISTEN_FIRST_INHERITED_FD + i;

		if (socket_option(fd, SO_TYPE) != SOCK_STREAM ||
		    socket_option(fd, SO_ACCEPTCONN) != 1)
			return error_set(
				err, -ENOTSOCK,
				"--web.systemd-socket: descriptor %d is not a listening stream socket; the socket unit needs ListenStream= and Accept=no",
				fd);
		fcntl(fd, F_SETFD, FD_CLOEXEC);
		fcntl(fd, F_SETFL, O_NONBLOCK);
	}
	return count;
}

char *listen_name(int fd)
{
	union socket_address address = { .local = { 0 } };
	socklen_t size_bytes = sizeof(address);
	char host[NI_MAXHOST], port[NI_MAXSERV];

	getsockname(fd, &address.any, &size_bytes);
	if (address.any.sa_family == AF_UNIX && *address.local.sun_path)
		return g_strndup(address.local.sun_path, sizeof(address.local.sun_path));
	if (getnameinfo(&address.any, size_bytes, host, sizeof(host), port, sizeof(port),
			NI_NUMERICHOST | NI_NUMERICSERV) != 0)
		return g_strdup_printf("descriptor %d", fd);
	return g_strdup_printf(address.any.sa_family == AF_INET6 ? "[%s]:%s" : "%s:%s", host, port);
}

bool listen_is_local(int fd)
{
	union socket_address address = { .local = { 0 } };

	getsockname(fd, &address.any, &(socklen_t){ sizeof(address) });
	if (address.any.sa_family == AF_INET)
		return ntohl(address.inet.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
	if (address.any.sa_family == AF_INET6)
		return IN6_IS_ADDR_LOOPBACK(&address.inet6.sin6_addr);
	return address.any.sa_family == AF_UNIX;
}
