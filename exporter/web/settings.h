/* One version of --web.config.file, in the format of Prometheus's exporter toolkit. Immutable. */
#pragma once

#include "exporter/base/cleanup.h"
#include "exporter/web/tls.h"

struct web_settings {
	struct tls *tls;    /* NULL for plain HTTP */
	GPtrArray *users;   /* a name, its bcrypt hash, the next name; empty asks for none */
	GPtrArray *headers; /* for every reply: a name, its value, the next name */
};

/* A `path` of "" gives plain HTTP. `files` is a file set, and gets all that was read. */
int web_settings_load(const char *path, GHashTable *files, struct web_settings **ret,
		      struct error *err);
int web_settings_check(const char *path, struct error *err);

struct web_settings *web_settings_ref(struct web_settings *settings);
void web_settings_unref(struct web_settings *settings);
DEFINE_AUTO(struct web_settings, web_settings_unref)

/* Whether a client must prove who it is. */
bool web_settings_authenticate(const struct web_settings *settings);
