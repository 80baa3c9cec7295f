/* Keeps the web settings in step with their files. Any thread may use it. */
#pragma once

#include "exporter/web/settings.h"

struct renewal;

/* `path` is --web.config.file, or "". */
int renewal_new(const char *path, struct renewal **ret, struct error *err);
void renewal_free(struct renewal *renewal);

/* A reference to the last good settings, after a look at the files. TLS stays on, or stays off. */
struct web_settings *renewal_current(struct renewal *renewal);
