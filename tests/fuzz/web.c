/* --web.config.file, trusted networks, and the headers that decide who gets in. */
#include <gnutls/x509.h>

#include "exporter/daemon/flags.h"
#include "exporter/web/browser.h"
#include "exporter/web/file_set.h"
#include "exporter/web/hosts.h"
#include "exporter/web/network.h"
#include "exporter/web/passwords.h"
#include "exporter/web/request.h"
#include "exporter/web/settings.h"
#include "tests/fuzz/fuzz.h"

#define CREDENTIALS "user:secret"
#define SECRET_HASH "$2b$04$abcdefghijklmnopqrstuu2r9OfJnfCsdneAXAGHnS4UpFFP8WIrW"

typeof(file_set_read) __real_file_set_read, __wrap_file_set_read;

/* Whatever path the input names, only the scratch directory is read. */
GBytes *__wrap_file_set_read(GHashTable *set, const char *path, struct error *err)
{
	g_autofree char *name = g_path_get_basename(path);
	g_autofree char *inside = g_build_filename(scratch_directory(), name, NULL);

	return __real_file_set_read(set, inside, err);
}

static void write_pem(const char *name, gnutls_datum_t *pem)
{
	scratch_write(name, pem->data, pem->size);
	gnutls_free(pem->data);
}

static void *write_identity(G_GNUC_UNUSED void *context)
{
	gnutls_x509_crt_t certificate;
	gnutls_x509_privkey_t key;
	gnutls_datum_t pem;

	gnutls_x509_privkey_init(&key);
	gnutls_x509_privkey_generate(key, GNUTLS_PK_ECDSA, 256, 0);
	g_assert_cmpint(gnutls_x509_privkey_export2(key, GNUTLS_X509_FMT_PEM, &pem), ==, 0);
	write_pem("key", &pem);

	gnutls_x509_crt_init(&certificate);
	gnutls_x509_crt_set_key(certificate, key);
	gnutls_x509_crt_set_serial(certificate, "1", 1);
	gnutls_x509_crt_set_activation_time(certificate, 0);
	gnutls_x509_crt_set_expiration_time(certificate, INT32_MAX);
	gnutls_x509_crt_sign(certificate, certificate, key);
	g_assert_cmpint(gnutls_x509_crt_export2(certificate, GNUTLS_X509_FMT_PEM, &pem), ==, 0);
	write_pem("cert", &pem);
	gnutls_x509_crt_deinit(certificate);
	gnutls_x509_privkey_deinit(key);
	return NULL;
}

/* A refusal names the file, and what is accepted is whole. */
FUZZ(web_config)
{
	static GOnce once = G_ONCE_INIT;
	const char *path = scratch_write("web.yml", input.bytes, input.size);
	g_autoptr(GHashTable) files = file_set_new();
	AUTO(web_settings_unref) struct web_settings *settings = NULL;
	struct error err = {};

	g_once(&once, write_identity, NULL);
	if (refused(web_settings_load(path, files, &settings, &err), &err)) {
		g_assert_true(g_str_has_prefix(err.message, path));
		return;
	}
	g_assert_true(!settings->tls || (settings->tls->credentials && settings->tls->priority));
	for (guint i = 0; i < settings->users->len; i += 2) {
		const char *name = settings->users->pdata[i];

		g_assert_true(*name && !strchr(name, ':') && g_utf8_validate(name, -1, NULL));
		g_assert_cmpuint(strlen(settings->users->pdata[i + 1]), ==, strlen(SECRET_HASH));
	}
}

/* These stand in for the library's, which need a connection. */

struct http_request {
	const char *const *headers; /* a name, its value, the next name */
	unsigned int status;
};

const char *http_header(const struct http_request *request, const char *name)
{
	for (const char *const *pair = request->headers; *pair; pair += 2)
		if (g_str_equal(pair[0], name))
			return pair[1];
	return NULL;
}

const char *http_request_client(G_GNUC_UNUSED const struct http_request *request)
{
	return "client";
}

bool http_abandoned(G_GNUC_UNUSED const struct http_request *request)
{
	return false;
}

void http_add_header(G_GNUC_UNUSED struct http_request *request, G_GNUC_UNUSED const char *name,
		     G_GNUC_UNUSED const char *value)
{
}

void http_fail(struct http_request *request, unsigned int status, G_GNUC_UNUSED const char *format,
	       ...)
{
	request->status = status;
}

static bool holds_credentials(const char *header)
{
	size_t size;

	if (g_ascii_strncasecmp(header, "Basic ", strlen("Basic ")) != 0)
		return false;

	g_autofree uint8_t *decoded = g_base64_decode(header + strlen("Basic "), &size);

	return size == strlen(CREDENTIALS) && memcmp(decoded, CREDENTIALS, size) == 0;
}

/* Only the right credentials get in, whether they are hashed or remembered. */
FUZZ(authorization)
{
	struct passwords *passwords = passwords_new();
	g_autoptr(GPtrArray) users = g_ptr_array_new();

	g_ptr_array_add(users, "user");
	g_ptr_array_add(users, SECRET_HASH);
	for (int round = 0; round < 2; round++) {
		struct http_request request = { .headers = (const char *[]){ "Authorization",
									     input.text, NULL } };
		bool admitted = passwords_admit(passwords, users, &request);

		g_assert_true(admitted == holds_credentials(input.text));
		g_assert_cmpuint(request.status, ==, admitted ? 0 : MHD_HTTP_UNAUTHORIZED);
	}
	passwords_free(passwords);
}

/* A network holds its own address, and its normal form is the same network. */
FUZZ(network)
{
	g_autofree char *normal = g_strdup(input.text);
	struct network network, again;
	struct error err = {};

	if (refused(network_parse(input.text, &network, &err), &err))
		return;
	g_assert_true(network_contains(&network, &network.address));
	g_assert_cmpint(network_refine(&normal, &err), ==, 0);
	g_assert_cmpint(network_parse(normal, &again, &err), ==, 0);
	g_assert_cmpmem(&network, sizeof(network), &again, sizeof(again));
}

/* Whatever another site puts before its own domain, that is no name of this host. */
FUZZ(host)
{
	g_autofree char *labels = g_strdelimit(g_strdup(input.text), ":[", '-');
	g_autofree char *foreign = g_strconcat("a-", labels, ".other.example:19747", NULL);
	AUTO(config_free) struct config *config = NULL;
	struct error err;

	daemon_flags_parse((char *[]){ "--web.allow-host=*.fleet.example,db1.example", NULL }, NULL,
			   &config, &err);

	struct hosts *hosts = hosts_new(config);

	hosts_accept(hosts, input.text);
	g_assert_cmpint(hosts_accept(hosts, foreign), ==, 0);
	hosts_free(hosts);
}

/* An Origin or a Referer passes only if its host is the daemon's. */
FUZZ(origin)
{
	bool is_own = g_regex_match_simple("://(db1:19747|proxy\\.example)(:80|:443)?([/?#]|\\z)",
					   input.text, G_REGEX_CASELESS | G_REGEX_RAW, 0);
	struct http_request request = {
		.headers = (const char *[]){ "Host", "db1:19747", "Origin", input.text, "Referer",
					     input.text, NULL },
	};
	bool admitted = browser_admit_site(&request, "POST", "https://proxy.example/db1");

	g_assert_true(admitted ==
		      browser_admit_recording(&request, true, "https://proxy.example/db1"));
	g_assert_true(admitted ? is_own : request.status == MHD_HTTP_FORBIDDEN);
}
