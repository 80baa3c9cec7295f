/* Inline appends to a GString, which are faster than GLib's. They do not write its final NUL. */
#pragma once

#include <glib.h>
#include <string.h>

static inline size_t make_room(GString *out, size_t size)
{
	size_t length = out->len;

	if (G_UNLIKELY(length + size >= out->allocated_len))
		g_string_set_size(out, length + size);
	return length;
}

static inline void bytes_append(GString *out, const void *bytes, size_t size)
{
	size_t length = make_room(out, size);

	memcpy(out->str + length, bytes, size);
	out->len = length + size;
}
