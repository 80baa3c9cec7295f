/* Who is at the other end of a connection, according to the kernel. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <sys/types.h>

enum peer_kind {
	PEER_UNKNOWN,	  /* the connection has ended, or is neither TCP nor Unix */
	PEER_REMOTE,	  /* TCP, from another host or network namespace */
	PEER_LOCAL,	  /* TCP, from a loopback address or from the address that it dialled */
	PEER_SOCKET_FILE, /* a Unix socket whose file's mode has let it in */
	PEER_ABSTRACT,	  /* a Unix socket that has no file, and so no mode */
};

struct endpoint {
	struct in6_addr address; /* IPv4 is mapped */
	in_port_t port;		 /* in network order */
	unsigned int interface;	 /* of a link-local address */
};

struct peer {
	enum peer_kind kind;
	int fd;
	struct endpoint client, server; /* of TCP */
};

/* What this kernel can tell of a socket's owner. It holds for the life of the process. */
struct peer_support {
	bool sock_diag;
	/* In a user namespace, all the users that it does not map have this uid. Otherwise -1. */
	uid_t unmapped_uid;
};

struct peer_support peer_support_detect(void);

struct peer peer_of(int fd);

/* Finds the user whose socket a local or an abstract peer is. Fails once that socket is closed. */
bool peer_find_owner(const struct peer_support *support, const struct peer *peer, uid_t *ret);
