#pragma once

#include <glib.h>

/* By zlib, which shares no code with what the daemon compresses with. Fails the case if it must. */
GBytes *gunzip(GBytes *zipped, size_t max_bytes);
