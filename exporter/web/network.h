/* IP networks in CIDR notation. An IPv4 address is held as the IPv6 address that maps it. */
#pragma once

#include <cpulens/collector.h>
#include <netinet/in.h>

struct network {
	struct in6_addr address;
	unsigned int prefix_bits; /* of all 128 */
};

/* A bare address is a network of one. */
int network_parse(const char *text, struct network *ret, struct error *err);

/* Rewrites a flag's value in its normal form, such as 10.0.0.0/8. */
int network_refine(char **value, struct error *err);

/* No IPv6 network holds an IPv4 address, not even ::/0. */
bool network_contains(const struct network *network, const struct in6_addr *address);

struct in6_addr network_map_ipv4(struct in_addr address);
