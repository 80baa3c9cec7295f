#include "exporter/web/tls.h"

#include <arpa/inet.h>
#include <gnutls/x509.h>
#include <string.h>

#include "exporter/base/cleanup.h"
#include "exporter/web/tls_priority.h"

#define MAX_NAME_BYTES 2048
#define MAX_CHAIN_LENGTH 16

DEFINE_AUTO(struct gnutls_x509_crt_int, gnutls_x509_crt_deinit)

static const char *const keys[] = {
	"cert",
	"cert_file",
	"key",
	"key_file",
	"client_auth_type",
	"client_ca",
	"client_ca_file",
	"client_allowed_sans",
	"min_version",
	"max_version",
	"cipher_suites",
	"curve_preferences",
	"prefer_server_cipher_suites",
	NULL,
};

static const struct choice client_checks[] = {
	{ .name = "NoClientCert", .number = CLIENT_NOT_ASKED },
	{ .name = "RequestClientCert", .number = CLIENT_ASKED },
	{ .name = "RequireAnyClientCert", .number = CLIENT_ANY_CERTIFICATE },
	{ .name = "RequireClientCert", .number = CLIENT_ANY_CERTIFICATE },
	{ .name = "VerifyClientCertIfGiven", .number = CLIENT_VERIFIED_IF_GIVEN },
	{ .name = "RequireAndVerifyClientCert", .number = CLIENT_VERIFIED },
	{ 0 },
};

/* PEM text, given either inline under KEY or in the file that KEY_file names. */
struct pem {
	struct node node; /* has no value if there is neither */
	gnutls_datum_t data;
};

static struct pem read_pem(struct node section, const char *key, const char *file_key)
{
	struct node in_place = node_get(section, key), file = node_get(section, file_key);
	const char *text = node_as_text(in_place);

	if (text && file.value)
		node_refuse(file, "cannot stand beside %s", key);
	if (text)
		return (struct pem){ in_place, { (unsigned char *)text, strlen(text) } };

	GBytes *contents = node_as_file(file);
	size_t size_bytes = 0;
	const void *data = contents ? g_bytes_get_data(contents, &size_bytes) : NULL;

	return (struct pem){ file, { (unsigned char *)(data ?: ""), size_bytes } };
}

static gnutls_x509_crt_t import_certificate(const gnutls_datum_t *der)
{
	AUTO(gnutls_x509_crt_deinit) gnutls_x509_crt_t certificate = NULL;

	if (gnutls_x509_crt_init(&certificate) < 0 ||
	    gnutls_x509_crt_import(certificate, der, GNUTLS_X509_FMT_DER) < 0)
		return NULL;
	return g_steal_pointer(&certificate);
}

/* Returns whether the key is RSA's. */
static bool read_identity(struct tls *tls, struct node section)
{
	struct pem chain = read_pem(section, "cert", "cert_file");
	struct pem key = read_pem(section, "key", "key_file");
	gnutls_datum_t leaf;

	if (!chain.node.value || !key.node.value)
		node_refuse(section, "%s is missing", chain.node.value ? "key_file" : "cert_file");

	int r = gnutls_certificate_set_x509_key_mem(tls->credentials, &chain.data, &key.data,
						    GNUTLS_X509_FMT_PEM);

	if (r < 0 || gnutls_certificate_get_crt_raw(tls->credentials, 0, 0, &leaf) < 0) {
		node_refuse(section, "%s and %s are not a certificate and its plain key in PEM: %s",
			    chain.node.key, key.node.key, gnutls_strerror(r));
		return false;
	}

	AUTO(gnutls_x509_crt_deinit) gnutls_x509_crt_t certificate = import_certificate(&leaf);
	int algorithm = gnutls_x509_crt_get_pk_algorithm(certificate, NULL);

	return algorithm == GNUTLS_PK_RSA || algorithm == GNUTLS_PK_RSA_PSS;
}

static void read_client_check(struct tls *tls, struct node section)
{
	struct node type = node_get(section, "client_auth_type");
	struct node names = node_get(section, "client_allowed_sans");
	const struct choice *check = node_as_choice(type, client_checks);
	struct pem authorities = read_pem(section, "client_ca", "client_ca_file");

	tls->client_check = check ? check->number : CLIENT_NOT_ASKED;
	if (tls->client_check < CLIENT_VERIFIED_IF_GIVEN) {
		if (authorities.node.value)
			node_refuse(
				authorities.node,
				"has no effect without client_auth_type: RequireAndVerifyClientCert");
	} else if (!authorities.node.value) {
		node_refuse(type, "needs client_ca_file");
	} else if (gnutls_certificate_set_x509_trust_mem(tls->credentials, &authorities.data,
							 GNUTLS_X509_FMT_PEM) <= 0) {
		node_refuse(authorities.node, "holds no certificate in PEM");
	}

	for (size_t i = 0; i < node_as_list(names); i++)
		g_ptr_array_add(tls->allowed_names,
				g_strdup(node_as_text(node_entry(names, i)) ?: ""));
	if (tls->allowed_names->len && tls->client_check != CLIENT_VERIFIED)
		node_refuse(names, "needs client_auth_type: RequireAndVerifyClientCert");
}

struct tls *tls_read(struct node section)
{
	if (!node_as_mapping(section, keys))
		return NULL;

	struct tls *tls = g_new0(struct tls, 1);

	if (gnutls_certificate_allocate_credentials(&tls->credentials) < 0)
		g_error("out of memory");
	tls->allowed_names = g_ptr_array_new_with_free_func(g_free);
	tls->priority = tls_priority_read(section, read_identity(tls, section));
	read_client_check(tls, section);
	return tls;
}

void tls_free(struct tls *tls)
{
	if (!tls)
		return;
	gnutls_certificate_free_credentials(tls->credentials);
	gnutls_priority_deinit(tls->priority);
	g_ptr_array_unref(tls->allowed_names);
	g_free(tls);
}

static bool has_allowed_name(const struct tls *tls, const gnutls_datum_t *der)
{
	AUTO(gnutls_x509_crt_deinit) gnutls_x509_crt_t certificate = import_certificate(der);

	for (unsigned int i = 0; certificate; i++) {
		char raw[MAX_NAME_BYTES + 1] = "", address[INET6_ADDRSTRLEN];
		size_t size_bytes = MAX_NAME_BYTES;
		int type = gnutls_x509_crt_get_subject_alt_name(certificate, i, raw, &size_bytes,
								NULL);
		const char *name = NULL;

		if (type < 0)
			break;
		if (type == GNUTLS_SAN_IPADDRESS && (size_bytes == 4 || size_bytes == 16))
			name = inet_ntop(size_bytes == 4 ? AF_INET : AF_INET6, raw, address,
					 sizeof(address));
		else if (type == GNUTLS_SAN_DNSNAME || type == GNUTLS_SAN_RFC822NAME ||
			 type == GNUTLS_SAN_URI)
			name = strlen(raw) == size_bytes ? raw : NULL;
		if (name &&
		    g_ptr_array_find_with_equal_func(tls->allowed_names, name, g_str_equal, NULL))
			return true;
	}
	return false;
}

static bool is_trusted(const struct tls *tls, const gnutls_datum_t *ders, unsigned int length)
{
	g_autoptr(GPtrArray) chain =
		g_ptr_array_new_with_free_func((GDestroyNotify)gnutls_x509_crt_deinit);
	gnutls_typed_vdata_st purpose = { .type = GNUTLS_DT_KEY_PURPOSE_OID,
					  .data = (unsigned char *)GNUTLS_KP_TLS_WWW_CLIENT };
	gnutls_x509_trust_list_t authorities;
	unsigned int faults;

	for (unsigned int i = 0; i < length; i++) {
		gnutls_x509_crt_t certificate = import_certificate(&ders[i]);

		if (!certificate)
			return false;
		g_ptr_array_add(chain, certificate);
	}
	gnutls_certificate_get_trust_list(tls->credentials, &authorities);
	return gnutls_x509_trust_list_verify_crt2(authorities, (gnutls_x509_crt_t *)chain->pdata,
						  length, &purpose, 1, 0, &faults, NULL) == 0 &&
	       !faults;
}

bool tls_requires_certificate(const struct tls *tls)
{
	return tls->client_check == CLIENT_ANY_CERTIFICATE || tls->client_check == CLIENT_VERIFIED;
}

bool tls_admits(const struct tls *tls, gnutls_session_t session)
{
	unsigned int length = 0;
	const gnutls_datum_t *chain = gnutls_certificate_get_peers(session, &length);

	if (!chain || !length)
		return !tls_requires_certificate(tls);
	if (tls->client_check < CLIENT_VERIFIED_IF_GIVEN)
		return true;
	return length <= MAX_CHAIN_LENGTH && is_trusted(tls, chain, length) &&
	       (!tls->allowed_names->len || has_allowed_name(tls, chain));
}

bool tls_identifies(const struct tls *tls, gnutls_session_t session)
{
	unsigned int length = 0;

	return tls->client_check >= CLIENT_VERIFIED_IF_GIVEN &&
	       gnutls_certificate_get_peers(session, &length) && length;
}

static int verify_client(gnutls_session_t session)
{
	if (tls_admits(gnutls_session_get_ptr(session), session))
		return 0;
	gnutls_alert_send(session, GNUTLS_AL_FATAL, GNUTLS_A_BAD_CERTIFICATE);
	return GNUTLS_E_CERTIFICATE_ERROR;
}

void tls_prepare(const struct tls *tls, gnutls_session_t session)
{
	gnutls_credentials_set(session, GNUTLS_CRD_CERTIFICATE, tls->credentials);
	gnutls_priority_set(session, tls->priority);
	if (tls->client_check == CLIENT_NOT_ASKED)
		return;
	gnutls_certificate_server_set_request(
		session, tls_requires_certificate(tls) ? GNUTLS_CERT_REQUIRE : GNUTLS_CERT_REQUEST);
	gnutls_session_set_ptr(session, (void *)tls);
	gnutls_session_set_verify_function(session, verify_client);
}
