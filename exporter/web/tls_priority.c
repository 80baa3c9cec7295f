#include "exporter/web/tls_priority.h"

static const struct choice versions[] = {
	{ "TLS10", 10, "TLS1.0" },
	{ "TLS11", 11, "TLS1.1" },
	{ "TLS12", 12, "TLS1.2" },
	{ "TLS13", 13, "TLS1.3" },
	{ 0 },
};

static const struct choice curves[] = {
	{ "X25519", 0, "X25519" },
	{ "CurveP256", 0, "SECP256R1" },
	{ "CurveP384", 0, "SECP384R1" },
	{ "CurveP521", 0, "SECP521R1" },
	{ 0 },
};

enum {
	FOR_RSA,
	FOR_ECDSA,
	FOR_TLS13
};

/* GnuTLS chooses ciphers and not suites. For these, the cipher and the key fix the suite. */
static const struct choice suites[] = {
	{ "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256", FOR_RSA, "AES-128-GCM" },
	{ "TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384", FOR_RSA, "AES-256-GCM" },
	{ "TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256", FOR_RSA, "CHACHA20-POLY1305" },
	{ "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256", FOR_ECDSA, "AES-128-GCM" },
	{ "TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384", FOR_ECDSA, "AES-256-GCM" },
	{ "TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256", FOR_ECDSA, "CHACHA20-POLY1305" },
	{ "TLS_AES_128_GCM_SHA256", FOR_TLS13, "AES-128-GCM" },
	{ "TLS_AES_256_GCM_SHA384", FOR_TLS13, "AES-256-GCM" },
	{ "TLS_CHACHA20_POLY1305_SHA256", FOR_TLS13, "CHACHA20-POLY1305" },
	{ 0 },
};

/* Returns the lowest version that is allowed. */
static int add_versions(GString *priority, struct node section)
{
	const struct choice *min = node_as_choice(node_get(section, "min_version"), versions);
	const struct choice *max = node_as_choice(node_get(section, "max_version"), versions);
	int lowest = min ? min->number : 12, highest = max ? max->number : 13;

	if (lowest > highest)
		node_refuse(node_get(section, "max_version"), "is below min_version, TLS%d",
			    lowest);
	g_string_append(priority, ":-VERS-ALL");
	for (int number = highest; number >= lowest; number--)
		g_string_append_printf(priority, ":+VERS-%s",
				       versions[number - versions->number].text);
	return lowest;
}

static void add_curves(GString *priority, struct node list)
{
	size_t count = node_as_list(list);

	g_string_append(priority, ":-GROUP-ALL");
	for (size_t i = 0; i < (count ?: G_N_ELEMENTS(curves) - 1); i++) {
		const struct choice *curve =
			count ? node_as_choice(node_entry(list, i), curves) : &curves[i];

		if (curve)
			g_string_append_printf(priority, ":+GROUP-%s", curve->text);
	}
}

static void add_ciphers(GString *priority, struct node list, int key_kind, bool only_tls13)
{
	size_t count = node_as_list(list), n_usable = 0;

	if (!count)
		return;
	g_string_append(priority, ":-CIPHER-ALL");
	for (size_t i = 0; i < count; i++) {
		const struct choice *suite = node_as_choice(node_entry(list, i), suites);

		if (suite && (only_tls13 || suite->number == key_kind)) {
			g_string_append_printf(priority, ":+%s", suite->text);
			n_usable++;
		}
	}
	if (!n_usable)
		node_refuse(list, "none is a TLS_ECDHE_%s suite, which this key needs",
			    key_kind == FOR_RSA ? "RSA" : "ECDSA");
}

gnutls_priority_t tls_priority_read(struct node section, bool rsa_key)
{
	g_autoptr(GString) text = g_string_new("NORMAL:-KX-ALL:+ECDHE-ECDSA:+ECDHE-RSA");
	int lowest = add_versions(text, section);
	gnutls_priority_t priority = NULL;

	add_curves(text, node_get(section, "curve_preferences"));
	add_ciphers(text, node_get(section, "cipher_suites"), rsa_key ? FOR_RSA : FOR_ECDSA,
		    lowest == 13);
	if (node_as_switch(node_get(section, "prefer_server_cipher_suites"), true))
		g_string_append(text, ":%SERVER_PRECEDENCE");

	int r = gnutls_priority_init(&priority, text->str, NULL);

	if (r >= 0)
		return priority;
	node_refuse(section, "GnuTLS cannot offer these versions, suites and curves: %s",
		    gnutls_strerror(r));
	return NULL;
}
