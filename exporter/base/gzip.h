#pragma once

#include <glib.h>
#include <stdint.h>

GBytes *gzip_compress(const void *data, uint32_t size_bytes);
/* gzip's framing, with nothing in it compressed. */
GBytes *gzip_store(const void *data, uint32_t size_bytes);

/* Compresses piece by piece. */
struct gzip;

struct gzip *gzip_new(void);
void gzip_add(struct gzip *gzip, const void *data, uint32_t size_bytes);
/* Adds the last piece, and frees `gzip`. */
GBytes *gzip_finish(struct gzip *gzip, const void *data, uint32_t size_bytes);
