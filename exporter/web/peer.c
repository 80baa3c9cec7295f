/*
 * TCP has no SO_PEERCRED. But a local client's socket is in the same kernel, under the same
 * addresses and ports as ours, reversed, and the kernel tells its owner. Three answers must not be
 * believed:
 *
 * - A socket that its process has closed lingers with no inode, and often with uid 0.
 * - If the socket has gone, the lookup finds whatever listens on its port.
 * - If it has gone, another user's new connection can have the same addresses and ports. That
 *   connection cannot be established while our end of the old one lives, so our end is checked
 * last.
 */
#include "exporter/web/peer.h"

#include <errno.h>
#include <glib.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <string.h>

#include "exporter/base/cleanup.h"
#include "exporter/web/listen.h"
#include "exporter/web/network.h"

/* In every network namespace. */
#define LOOPBACK_INTERFACE 1
#define MAPPED_PREFIX_BYTES 12
#define DEFAULT_OVERFLOW_UID 65534
/* In /proc/net/tcp, counted from the first one after the addresses. */
#define STATE_COLUMN 0
#define UID_COLUMN 4
#define INODE_COLUMN 6

static struct endpoint endpoint_of(const union socket_address *address)
{
	if (address->any.sa_family == AF_INET)
		return (struct endpoint){ network_map_ipv4(address->inet.sin_addr),
					  address->inet.sin_port, 0 };
	return (struct endpoint){ address->inet6.sin6_addr, address->inet6.sin6_port,
				  address->inet6.sin6_scope_id };
}

static bool is_loopback(const struct in6_addr *address)
{
	return IN6_IS_ADDR_LOOPBACK(address) ||
	       (IN6_IS_ADDR_V4MAPPED(address) &&
		address->s6_addr[MAPPED_PREFIX_BYTES] == IN_LOOPBACKNET);
}

struct peer peer_of(int fd)
{
	union socket_address client = { .local = { 0 } }, server = { .local = { 0 } };
	struct peer peer = { .fd = fd };

	if (getsockname(fd, &server.any, &(socklen_t){ sizeof(server) }) < 0 ||
	    getpeername(fd, &client.any, &(socklen_t){ sizeof(client) }) < 0)
		return peer;
	if (server.any.sa_family == AF_UNIX)
		peer.kind = *server.local.sun_path ? PEER_SOCKET_FILE : PEER_ABSTRACT;
	if (server.any.sa_family != AF_INET && server.any.sa_family != AF_INET6)
		return peer;

	peer.client = endpoint_of(&client);
	peer.server = endpoint_of(&server);
	peer.kind = PEER_REMOTE;
	if (is_loopback(&peer.client.address) ||
	    IN6_ARE_ADDR_EQUAL(&peer.client.address, &peer.server.address))
		peer.kind = PEER_LOCAL;
	return peer;
}

/* A client may shut down its sending side and wait for the reply. */
static bool is_open_client(unsigned int state, uint64_t inode)
{
	return inode &&
	       (state == TCP_ESTABLISHED || state == TCP_FIN_WAIT1 || state == TCP_FIN_WAIT2);
}

struct diag_reply {
	struct nlmsghdr header;
	union {
		int error; /* of NLMSG_ERROR and NLMSG_DONE */
		struct inet_diag_msg socket;
	};
};

/* Reads the start of the first reply, which the kernel queues before send() returns. */
static bool ask_sock_diag(uint16_t flags, struct inet_diag_req_v2 request, struct diag_reply *ret)
{
	AUTO_CLOSE int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
	struct {
		struct nlmsghdr header;
		struct inet_diag_req_v2 request;
	} message = {
		.header = { .nlmsg_len = sizeof(message),
			    .nlmsg_type = SOCK_DIAG_BY_FAMILY,
			    .nlmsg_flags = NLM_F_REQUEST | flags },
		.request = request,
	};

	*ret = (struct diag_reply){ .socket = { 0 } };
	message.request.sdiag_protocol = IPPROTO_TCP;
	return fd >= 0 && send(fd, &message, sizeof(message), 0) > 0 &&
	       recv(fd, ret, sizeof(*ret), MSG_DONTWAIT) > 0;
}

static bool find_by_sock_diag(const struct peer *peer, uid_t *ret)
{
	/* A lookup of IPv4 addresses also finds an IPv6 socket that maps them. */
	bool is_ipv4 = IN6_IS_ADDR_V4MAPPED(&peer->client.address);
	size_t skipped = is_ipv4 ? MAPPED_PREFIX_BYTES : 0;
	struct inet_diag_req_v2 request = {
		.sdiag_family = is_ipv4 ? AF_INET : AF_INET6,
		.id = { .idiag_sport = peer->client.port,
			.idiag_dport = peer->server.port,
			/* This finds sockets that are bound to that device, and those bound to
			   none. */
			.idiag_if = peer->client.interface ?: LOOPBACK_INTERFACE,
			.idiag_cookie = { INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE } },
	};
	struct diag_reply reply;

	memcpy(request.id.idiag_src, peer->client.address.s6_addr + skipped,
	       sizeof(struct in6_addr) - skipped);
	memcpy(request.id.idiag_dst, peer->server.address.s6_addr + skipped,
	       sizeof(struct in6_addr) - skipped);
	if (!ask_sock_diag(0, request, &reply) || reply.header.nlmsg_type != SOCK_DIAG_BY_FAMILY)
		return false;
	*ret = reply.socket.idiag_uid;
	return is_open_client(reply.socket.idiag_state, reply.socket.idiag_inode);
}

/* `first_word` is that of an address's four words with which the table's addresses begin. */
static bool find_in_table(const char *path, int first_word, const struct peer *peer, uid_t *ret)
{
	const struct endpoint *ends[] = { &peer->client, &peer->server };
	g_autoptr(GString) key = g_string_new(": ");
	AUTO(fclose) FILE *table = fopen(path, "re");
	char line[256];

	for (size_t i = 0; i < G_N_ELEMENTS(ends); i++) {
		for (int word = first_word; word < 4; word++)
			g_string_append_printf(key, "%08X", ends[i]->address.s6_addr32[word]);
		g_string_append_printf(key, ":%04X ", ntohs(ends[i]->port));
	}
	while (table && fgets(line, sizeof(line), table)) {
		const char *found = strstr(line, key->str);
		g_auto(GStrv) columns =
			found ? g_regex_split_simple(" +", found + key->len, 0, 0) : NULL;

		if (!columns || g_strv_length(columns) <= INODE_COLUMN)
			continue;
		*ret = g_ascii_strtoull(columns[UID_COLUMN], NULL, 10);
		if (is_open_client(g_ascii_strtoull(columns[STATE_COLUMN], NULL, 16),
				   g_ascii_strtoull(columns[INODE_COLUMN], NULL, 10)))
			return true;
	}
	return false;
}

/* sock_diag is a module that not every host can load. These tables say the same, more slowly. */
static bool find_in_procfs(const struct peer *peer, uid_t *ret)
{
	return (IN6_IS_ADDR_V4MAPPED(&peer->client.address) &&
		find_in_table("/proc/self/net/tcp", 3, peer, ret)) ||
	       find_in_table("/proc/self/net/tcp6", 0, peer, ret);
}

static bool is_still_connected(int fd)
{
	struct tcp_info info = { 0 };

	getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){ sizeof(info) });
	return info.tcpi_state == TCP_ESTABLISHED || info.tcpi_state == TCP_CLOSE_WAIT;
}

static bool find_by_credentials(int fd, uid_t *ret)
{
	struct ucred credentials;

	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &credentials,
		       &(socklen_t){ sizeof(credentials) }) < 0)
		return false;
	*ret = credentials.uid;
	return true;
}

bool peer_find_owner(const struct peer_support *support, const struct peer *peer, uid_t *ret)
{
	bool found = false;

	if (peer->kind == PEER_ABSTRACT)
		found = find_by_credentials(peer->fd, ret);
	if (peer->kind == PEER_LOCAL)
		found = (support->sock_diag ? find_by_sock_diag : find_in_procfs)(peer, ret) &&
			is_still_connected(peer->fd);
	return found && *ret != support->unmapped_uid;
}

static uid_t find_unmapped_uid(void)
{
	g_autofree char *map = NULL, *overflow = NULL;

	/* Only a kernel without user namespaces has no map. */
	if (!g_file_get_contents("/proc/self/uid_map", &map, NULL, NULL) ||
	    strstr(map, " 4294967295\n"))
		return (uid_t)-1;
	if (!g_file_get_contents("/proc/sys/kernel/overflowuid", &overflow, NULL, NULL))
		return DEFAULT_OVERFLOW_UID;
	return g_ascii_strtoull(overflow, NULL, 10);
}

struct peer_support peer_support_detect(void)
{
	/* A list of the sockets that are in no state at all is empty, and costs nothing. */
	const struct inet_diag_req_v2 nothing = { .sdiag_family = AF_INET };
	struct diag_reply reply;

	return (struct peer_support){
		.sock_diag = ask_sock_diag(NLM_F_DUMP, nothing, &reply) &&
			     reply.header.nlmsg_type == NLMSG_DONE && reply.error == 0,
		.unmapped_uid = find_unmapped_uid(),
	};
}
