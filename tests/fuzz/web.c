/* --web.config.file, and the Authorization header. */
#include <gnutls/x509.h>

#include "exporter/web/file_set.h"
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
	const char *authorization;
	unsigned int status;
};

const char *http_header(const struct http_request *request, G_GNUC_UNUSED const char *name)
{
	return request->authorization;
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
		struct http_request request = { .authorization = input.text };
		bool admitted = passwords_admit(passwords, users, &request);

		g_assert_true(admitted == holds_credentials(input.text));
		g_assert_cmpuint(request.status, ==, admitted ? 0 : MHD_HTTP_UNAUTHORIZED);
	}
	passwords_free(passwords);
}
