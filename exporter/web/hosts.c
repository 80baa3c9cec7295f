#include "exporter/web/hosts.h"

#include <arpa/inet.h>
#include <errno.h>
#include <glib.h>
#include <resolv.h>
#include <string.h>

#include "exporter/config/config.h"
#include "exporter/web/listen.h"
#include "exporter/web/lookups.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789-_."

struct hosts {
	GPtrArray *patterns; /* names, and *.DOMAIN */
	struct lookups *full_names;
};

/* The name in `authority`, in lower case, without its port or the dot of the DNS root. */
static char *name_of(const char *authority)
{
	size_t length = *authority == '[' ? strcspn(authority, "]") : strcspn(authority, ":");

	if (authority[length] == ']')
		length++;
	while (length && authority[length - 1] == '.')
		length--;
	return g_ascii_strdown(authority, length);
}

static bool is_address(const char *name)
{
	struct in6_addr address;

	if (*name != '[')
		return inet_pton(AF_INET, name, &address) == 1;

	g_autofree char *bare = g_strndup(name + 1, strcspn(name + 1, "%]"));

	return inet_pton(AF_INET6, bare, &address) == 1;
}

int hosts_refine(char **value, struct error *err)
{
	const char *scheme_end = strstr(*value, "://");
	const char *start = scheme_end ? scheme_end + strlen("://") : *value;
	g_autofree char *authority = g_strndup(start, strcspn(start, "/"));
	g_autofree char *name = name_of(authority);
	const char *domain = g_str_has_prefix(name, "*.") ? name + strlen("*.") : name;

	if (!is_address(name) &&
	    (!*domain || *domain == '.' || domain[strspn(domain, NAME_CHARACTERS)]))
		return error_set(err, -EINVAL,
				 "\"%s\" is not a name such as db1.example.com or *.example.com",
				 *value);
	g_free(*value);
	*value = g_steal_pointer(&name);
	return 0;
}

static bool is_search_domain(const char *domain)
{
	struct __res_state resolver = { 0 };
	bool found = false;

	if (res_ninit(&resolver) < 0)
		return false;
	for (char **entry = resolver.dnsrch; *entry && !found; entry++) {
		g_autofree char *name = name_of(*entry);

		found = g_str_equal(name, domain);
	}
	res_nclose(&resolver);
	return found;
}

/* Resolves the host's name, as `hostname -f` does, and never the one that the client sent. */
static bool is_full_name(const char *name, const char *const *arguments G_GNUC_UNUSED)
{
	const struct addrinfo hints = { .ai_flags = AI_CANONNAME, .ai_socktype = SOCK_STREAM };
	AUTO(freeaddrinfo) struct addrinfo *list = NULL;
	char own[HOST_NAME_MAX + 1] = "";

	gethostname(own, sizeof(own));
	return is_search_domain(strchr(name, '.') + 1) ||
	       (getaddrinfo(own, NULL, &hints, &list) == 0 && list->ai_canonname &&
		g_ascii_strcasecmp(list->ai_canonname, name) == 0);
}

/* The host's name is read each time, since DHCP may set it after the daemon starts. */
static int is_own_name(struct hosts *hosts, const char *name)
{
	char own[HOST_NAME_MAX + 1] = "";
	size_t length = strcspn(name, ".");

	gethostname(own, sizeof(own));
	if (length != strcspn(own, ".") || g_ascii_strncasecmp(name, own, length) != 0)
		return false;
	if (g_ascii_strcasecmp(name, own) == 0 || g_str_equal(name + length, ".local"))
		return true;
	return lookups_ask(hosts->full_names, name);
}

int hosts_accept(struct hosts *hosts, const char *header)
{
	g_autofree char *name = name_of(header);

	/* A site on the Internet has a dot in its name. */
	if (!strchr(name, '.') || is_address(name))
		return true;
	for (guint i = 0; i < hosts->patterns->len; i++) {
		const char *pattern = hosts->patterns->pdata[i];

		if (*pattern == '*' ? g_str_has_suffix(name, pattern + 1) :
				      g_str_equal(name, pattern))
			return true;
	}
	return is_own_name(hosts, name);
}

/* Leaves out a value that has no name, such as "" or ":19747". */
static void add_patterns(struct hosts *hosts, const char *const *values)
{
	for (; *values; values++) {
		g_autofree char *pattern = g_strdup(*values);
		struct error err;

		if (hosts_refine(&pattern, &err) == 0)
			g_ptr_array_add(hosts->patterns, g_steal_pointer(&pattern));
	}
}

struct hosts *hosts_new(const struct config *config)
{
	struct hosts *hosts = g_new0(struct hosts, 1);

	hosts->patterns = g_ptr_array_new_with_free_func(g_free);
	hosts->full_names = lookups_new(is_full_name, NULL);
	add_patterns(hosts, (const char *[]){ "*.localhost", "localhost.localdomain", NULL });
	add_patterns(hosts, config_list(config, "web.allow-host"));
	add_patterns(hosts, config_list(config, "web.external-url"));
	add_patterns(hosts, config_list(config, "web.listen-address"));
	return hosts;
}

void hosts_free(struct hosts *hosts)
{
	if (!hosts)
		return;
	g_ptr_array_unref(hosts->patterns);
	lookups_free(hosts->full_names);
	g_free(hosts);
}
