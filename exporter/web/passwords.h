/* Basic authentication against bcrypt hashes. Any thread may use it. */
#pragma once

#include "exporter/web/route.h"

struct passwords;

struct passwords *passwords_new(void);
void passwords_free(struct passwords *passwords);

/* Fails the request, or returns true. It may block. `users` is that of `struct web_settings`. */
bool passwords_admit(struct passwords *passwords, const GPtrArray *users,
		     struct http_request *request);
