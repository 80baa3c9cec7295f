/* The file of --export.otlp.headers-file. Its values are secrets, so no message may hold one. */
#pragma once

#include <cpulens/collector.h>
#include <glib.h>

/* Each gives a list of "Name: value", or fails with -EINVAL. An empty path has no headers. */
int otlp_headers_read(const char *path, GStrv *ret, struct error *err);
int otlp_headers_parse(const char *text, size_t size_bytes, GStrv *ret, struct error *err);

/* A copy of a receiver's text that is fit for the log: one short line, without those values. */
char *otlp_headers_redact(char *const *headers, const char *text, size_t size_bytes);
