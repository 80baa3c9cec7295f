/* An explanation, for programs and for people. */
#pragma once

#include "exporter/query/explain/explain.h"

/* Checks the request's format=, and says whether it is text. Fails with -EINVAL. */
int findings_choose_format(const struct profile_request *request, bool is_text_default,
			   bool *ret_is_text, struct error *err);

/* Links are relative if `external_url` is "". */
GBytes *findings_json(const struct explanation *explanation, const char *external_url);
GBytes *findings_text(const struct explanation *explanation, const char *external_url);
