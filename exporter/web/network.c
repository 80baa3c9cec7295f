#include "exporter/web/network.h"

#include <arpa/inet.h>
#include <errno.h>
#include <glib.h>
#include <string.h>

#define IPV4_BITS 32
#define IPV6_BITS 128

struct in6_addr network_map_ipv4(struct in_addr address)
{
	return (struct in6_addr){ .s6_addr32 = { 0, 0, htonl(0xffff), address.s_addr } };
}

static struct in6_addr keep_prefix(struct in6_addr address, unsigned int prefix_bits)
{
	for (unsigned int bit = prefix_bits; bit < IPV6_BITS; bit++)
		address.s6_addr[bit / 8] &= ~(0x80 >> bit % 8);
	return address;
}

/* Returns how many bits an address of its family has, or 0 if it is not an address. */
static unsigned int parse_address(const char *text, size_t length, struct in6_addr *ret)
{
	size_t bracket = length > 2 && text[0] == '[' && text[length - 1] == ']';
	g_autofree char *bare = g_strndup(text + bracket, length - 2 * bracket);
	struct in_addr ipv4;

	if (inet_pton(AF_INET, bare, &ipv4) != 1)
		return inet_pton(AF_INET6, bare, ret) == 1 ? IPV6_BITS : 0;
	*ret = network_map_ipv4(ipv4);
	return IPV4_BITS;
}

int network_parse(const char *text, struct network *ret, struct error *err)
{
	size_t length = strcspn(text, "/");
	unsigned int family_bits = parse_address(text, length, &ret->address);
	guint64 bits = family_bits;

	if (!family_bits)
		return error_set(
			err, -EINVAL,
			"\"%s\" is not a network such as 10.0.0.0/8, 192.0.2.7 or fd00::/8", text);
	if (text[length] &&
	    !g_ascii_string_to_unsigned(text + length + 1, 10, 0, family_bits, &bits, NULL))
		return error_set(err, -EINVAL,
				 "\"%s\" needs a prefix length from 0 to %u after the slash", text,
				 family_bits);
	ret->prefix_bits = IPV6_BITS - family_bits + bits;
	ret->address = keep_prefix(ret->address, ret->prefix_bits);
	return 0;
}

int network_refine(char **value, struct error *err)
{
	char text[INET6_ADDRSTRLEN];
	struct network network = { 0 };
	int r = network_parse(*value, &network, err);

	if (r < 0)
		return r;
	if (IN6_IS_ADDR_V4MAPPED(&network.address)) {
		inet_ntop(AF_INET, &network.address.s6_addr32[3], text, sizeof(text));
		network.prefix_bits -= IPV6_BITS - IPV4_BITS;
	} else {
		inet_ntop(AF_INET6, &network.address, text, sizeof(text));
	}
	g_free(*value);
	*value = g_strdup_printf("%s/%u", text, network.prefix_bits);
	return 0;
}

bool network_contains(const struct network *network, const struct in6_addr *address)
{
	struct in6_addr prefix = keep_prefix(*address, network->prefix_bits);

	return IN6_IS_ADDR_V4MAPPED(address) == IN6_IS_ADDR_V4MAPPED(&network->address) &&
	       IN6_ARE_ADDR_EQUAL(&prefix, &network->address);
}
