#include "exporter/web/access.h"

#include <microhttpd.h>
#include <unistd.h>

#include "exporter/base/log.h"
#include "exporter/config/config.h"
#include "exporter/web/browser.h"
#include "exporter/web/groups.h"
#include "exporter/web/hosts.h"
#include "exporter/web/lookups.h"
#include "exporter/web/network.h"
#include "exporter/web/peer.h"
#include "exporter/web/request.h"

struct access {
	uid_t own_uid, sudo_uid;
	char *group_names; /* with commas between */
	struct lookups *members;
	GArray *networks; /* struct network */
	struct peer_support support;
	struct hosts *hosts;
	const char *external_url;
};

/* Root, if sudo did not start the daemon. */
static uid_t find_sudo_uid(void)
{
	guint64 uid = 0;

	g_ascii_string_to_unsigned(g_getenv("SUDO_UID") ?: "", 10, 0, (uid_t)-2, &uid, NULL);
	return uid;
}

static char *join_values(const struct config *config, const char *flag)
{
	return g_strjoinv(", ", (char **)config_list(config, flag));
}

struct access *access_new(const struct config *config)
{
	struct access *access = g_new(struct access, 1);

	*access = (struct access){
		.own_uid = geteuid(),
		.sudo_uid = find_sudo_uid(),
		.group_names = join_values(config, "web.allow-group"),
		.members = lookups_new(groups_have_member, config_list(config, "web.allow-group")),
		.networks = g_array_new(FALSE, FALSE, sizeof(struct network)),
		.support = peer_support_detect(),
		.hosts = hosts_new(config),
		.external_url = config_text(config, "web.external-url"),
	};
	if (!access->support.sock_diag)
		log_info(
			"local clients are looked up in /proc/net/tcp, which is slow with many sockets: load the module tcp_diag, and allow AF_NETLINK");
	for (const char *const *text = config_list(config, "web.trusted-network"); *text; text++) {
		struct network network;
		struct error err;

		if (network_parse(*text, &network, &err) == 0)
			g_array_append_val(access->networks, network);
	}
	return access;
}

void access_free(struct access *access)
{
	if (!access)
		return;
	g_free(access->group_names);
	lookups_free(access->members);
	g_array_unref(access->networks);
	hosts_free(access->hosts);
	g_free(access);
}

static void fail_lookup(struct http_request *request, const char *subject)
{
	http_add_header(request, MHD_HTTP_HEADER_RETRY_AFTER, "1");
	http_fail(request, MHD_HTTP_SERVICE_UNAVAILABLE,
		  "the name service is busy, or did not tell %s within %d s: try again", subject,
		  LOOKUP_SECONDS);
}

static bool admit_user(struct access *access, uid_t uid, struct http_request *request)
{
	if (uid == 0 || uid == access->own_uid || uid == access->sudo_uid)
		return true;

	g_autofree char *key = g_strdup_printf("%u", uid);
	int r = *access->group_names ? lookups_ask(access->members, key) : 0;

	if (r < 0)
		fail_lookup(request, "your groups");
	else if (r == 0)
		http_fail(
			request, MHD_HTTP_FORBIDDEN,
			"uid %u may not read profiles: use sudo, or join a group of --web.allow-group (%s)",
			uid, *access->group_names ? access->group_names : "none is set");
	return r > 0;
}

static bool is_trusted(const struct access *access, const struct peer *peer)
{
	if (peer->kind != PEER_LOCAL && peer->kind != PEER_REMOTE)
		return peer->kind == PEER_SOCKET_FILE;
	for (guint i = 0; i < access->networks->len; i++)
		if (network_contains(&g_array_index(access->networks, struct network, i),
				     &peer->client.address))
			return true;
	return false;
}

/* A proxy's own user says nothing of its clients. What these headers hold is never believed. */
static bool is_forwarded(const struct http_request *request)
{
	static const char *const names[] = { "Forwarded",	 "X-Forwarded-For",
					     "X-Forwarded-Host", "X-Forwarded-Proto",
					     "X-Real-IP",	 "Via" };

	for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
		if (http_header(request, names[i]))
			return true;
	return false;
}

static bool admit_peer(struct access *access, int fd, struct http_request *request)
{
	struct peer peer = peer_of(fd);
	uid_t uid;

	if (is_trusted(access, &peer))
		return true;
	if (peer.kind == PEER_REMOTE)
		http_fail(
			request, MHD_HTTP_FORBIDDEN,
			"%s may not read profiles: come through ssh -L or kubectl port-forward, or give cpulens a password in --web.config.file or your address in --web.trusted-network",
			http_request_client(request));
	else if (is_forwarded(request))
		http_fail(
			request, MHD_HTTP_FORBIDDEN,
			"a proxy's clients may not read profiles: give cpulens a password in --web.config.file, or, if the proxy checks them, a Unix socket or its address in --web.trusted-network");
	else if (!peer_find_owner(&access->support, &peer, &uid))
		http_fail(
			request, MHD_HTTP_FORBIDDEN,
			"cpulens cannot tell which user this connection belongs to: keep it open until the reply, or give cpulens a password in --web.config.file or your address in --web.trusted-network");
	else
		return admit_user(access, uid, request);
	return false;
}

static bool admit_host(struct access *access, struct http_request *request)
{
	const char *host = http_header(request, MHD_HTTP_HEADER_HOST) ?: "";
	int r = hosts_accept(access->hosts, host);

	if (r < 0)
		fail_lookup(request, "this host's full name");
	else if (r == 0)
		http_fail(
			request, MHD_HTTP_FORBIDDEN,
			"cpulens does not know %.200s as a name of this host: use an IP address, or add the name with --web.allow-host",
			host);
	return r > 0;
}

/*
 * A site that rebinds its name has neither the password, which a browser keeps for each name apart,
 * nor a certificate for that name. And a scraper may use any name.
 */
static bool must_check_host(const struct route *route, const struct visit *visit,
			    const struct http_request *request)
{
	return !visit->authenticated && !visit->tls && (!route->open || browser_sent(request));
}

bool access_admit(struct access *access, const struct route *route, const struct visit *visit,
		  struct http_request *request)
{
	if (!route->open && !visit->authenticated && !admit_peer(access, visit->fd, request))
		return false;
	if (must_check_host(route, visit, request) && !admit_host(access, request))
		return false;
	return route->asset || browser_admit_site(request, visit->method, access->external_url);
}

char *access_describe(const struct config *config, bool must_authenticate)
{
	if (must_authenticate)
		return g_strdup("clients with the credentials that --web.config.file asks for");

	g_autofree char *groups = join_values(config, "web.allow-group");
	g_autofree char *networks = join_values(config, "web.trusted-network");
	GString *text = g_string_new("root");

	if (geteuid() != 0)
		g_string_append_printf(text, "; uid %u, which runs cpulens", geteuid());
	if (find_sudo_uid() != 0)
		g_string_append_printf(text, "; uid %u, which ran sudo", find_sudo_uid());
	if (*groups)
		g_string_append_printf(text, "; local members of %s", groups);
	if (*networks)
		g_string_append_printf(text, "; anyone in %s", networks);
	return g_string_free(text, FALSE);
}

/* Few hosts have all of the default groups, so only those that the user gave are checked. */
int access_check_groups(const struct config *config, struct error *err)
{
	if (!config_is_given(config, "web.allow-group"))
		return 0;
	return groups_check(config_list(config, "web.allow-group"), err);
}

static void *warn_of_groups(void *data)
{
	g_auto(GStrv) groups = data;
	struct error err;

	if (groups_check((const char *const *)groups, &err) < 0)
		log_warn("%s", err.message);
	return NULL;
}

void access_warn_of_groups(const struct config *config)
{
	if (config_is_given(config, "web.allow-group"))
		g_thread_unref(
			g_thread_new("name-lookup", warn_of_groups,
				     g_strdupv((char **)config_list(config, "web.allow-group"))));
}
