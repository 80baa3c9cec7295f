#include "exporter/web/settings.h"

#include <string.h>

#include "exporter/web/file_set.h"

#define BCRYPT_ALPHABET "./ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"
#define BCRYPT_SALT_AND_SUM_BYTES 53
#define MIN_BCRYPT_COST 4
/* Each step doubles the time, and this one already takes seconds. */
#define MAX_BCRYPT_COST 16

/* Returns the cost, or -1 for anything but the form $2y$10$... */
static int bcrypt_cost(const char *hash)
{
	const size_t start = strlen("$2y$10$");

	if (strlen(hash) != start + BCRYPT_SALT_AND_SUM_BYTES || !g_str_has_prefix(hash, "$2") ||
	    !strchr("aby", hash[2]) || hash[3] != '$' || !g_ascii_isdigit(hash[4]) ||
	    !g_ascii_isdigit(hash[5]) || hash[6] != '$' ||
	    strspn(hash + start, BCRYPT_ALPHABET) != BCRYPT_SALT_AND_SUM_BYTES)
		return -1;
	return 10 * g_ascii_digit_value(hash[4]) + g_ascii_digit_value(hash[5]);
}

static void add_pair(GPtrArray *pairs, const char *name, const char *value)
{
	g_ptr_array_add(pairs, g_strdup(name));
	g_ptr_array_add(pairs, g_strdup(value));
}

static void read_users(struct web_settings *settings, struct node section)
{
	size_t count = node_as_mapping(section, NULL);

	for (size_t i = 0; i < count && section.document->result == 0; i++) {
		struct node user = node_entry(section, i);
		const char *hash = node_as_text(user) ?: "";
		int cost = bcrypt_cost(hash);

		/* The value is never quoted, since it may be a password. */
		if (cost < MIN_BCRYPT_COST)
			node_refuse(user, "is not a bcrypt hash, such as htpasswd -nBC 10 prints");
		if (cost > MAX_BCRYPT_COST)
			node_refuse(user, "the hash has the cost %d, and the limit is %d", cost,
				    MAX_BCRYPT_COST);
		if (strchr(user.key, ':'))
			node_refuse(user, "basic authentication allows no colon in a name");
		add_pair(settings->users, user.key, hash);
	}
}

static void read_headers(struct web_settings *settings, struct node section)
{
	static const char *const names[] = {
		"Content-Security-Policy", "Strict-Transport-Security", "X-Content-Type-Options",
		"X-Frame-Options",	   "X-XSS-Protection",		NULL,
	};
	static const struct choice sniffing[] = { { .name = "nosniff" }, { 0 } };
	static const struct choice framing[] = { { .name = "deny" },
						 { .name = "sameorigin" },
						 { 0 } };
	size_t count = node_as_mapping(section, names);

	for (size_t i = 0; i < count && section.document->result == 0; i++) {
		struct node header = node_entry(section, i);
		const char *value = node_as_text(header);

		if (g_str_equal(header.key, "X-Frame-Options"))
			node_as_choice(header, framing);
		if (!value)
			node_refuse(header, "has no value");
		else if (g_str_equal(header.key, "X-Content-Type-Options"))
			node_as_choice(header, sniffing); /* which every reply has already */
		else
			add_pair(settings->headers, header.key, value);
	}
}

/* No other site may show a reply in a frame, or load it as an image or a script. */
static void add_own_headers(struct web_settings *settings)
{
	if (!g_ptr_array_find_with_equal_func(settings->headers, "X-Frame-Options", g_str_equal,
					      NULL))
		add_pair(settings->headers, "X-Frame-Options", "DENY");
	add_pair(settings->headers, "Cross-Origin-Resource-Policy", "same-origin");
}

static void read_root(struct web_settings *settings, struct node root)
{
	struct node http = node_get(root, "http_server_config");

	node_as_mapping(root, (const char *[]){ "tls_server_config", "http_server_config",
						"basic_auth_users", NULL });
	settings->tls = tls_read(node_get(root, "tls_server_config"));
	read_users(settings, node_get(root, "basic_auth_users"));
	node_as_mapping(http, (const char *[]){ "http2", "headers", NULL });
	read_headers(settings, node_get(http, "headers"));
	if (node_as_switch(node_get(http, "http2"), false))
		node_refuse(node_get(http, "http2"),
			    "cpulens serves only HTTP/1.1; set this to false, or leave it out");
}

int web_settings_load(const char *path, GHashTable *files, struct web_settings **ret,
		      struct error *err)
{
	AUTO(web_settings_unref)
	struct web_settings *settings = g_atomic_rc_box_new0(struct web_settings);
	struct document document = { .path = path, .files = files, .err = err };

	settings->users = g_ptr_array_new_with_free_func(g_free);
	settings->headers = g_ptr_array_new_with_free_func(g_free);
	if (*path) {
		read_root(settings, document_open(&document));
		document_close(&document);
	}
	add_own_headers(settings);
	if (document.result == 0)
		*ret = g_steal_pointer(&settings);
	return document.result;
}

int web_settings_check(const char *path, struct error *err)
{
	g_autoptr(GHashTable) files = file_set_new();
	AUTO(web_settings_unref) struct web_settings *settings = NULL;

	return web_settings_load(path, files, &settings, err);
}

struct web_settings *web_settings_ref(struct web_settings *settings)
{
	return g_atomic_rc_box_acquire(settings);
}

static void settings_clear(void *data)
{
	struct web_settings *settings = data;

	tls_free(settings->tls);
	g_ptr_array_unref(settings->users);
	g_ptr_array_unref(settings->headers);
}

void web_settings_unref(struct web_settings *settings)
{
	if (settings)
		g_atomic_rc_box_release_full(settings, settings_clear);
}

bool web_settings_authenticate(const struct web_settings *settings)
{
	return settings->users->len ||
	       (settings->tls && settings->tls->client_check == CLIENT_VERIFIED);
}
