#pragma once

#include <glib.h>

GBytes *gzip_compress(const void *data, size_t size_bytes);
