/*
 * V8 generates its builtins when it is built, and links them in as one block of over a megabyte.
 * They push any number of arguments and jump through tables, which defeats inference. A stripped
 * file has no symbol for the block, but nothing else in it is as large and has no unwind rules.
 */
#include "exporter/unwind/v8.h"

#include <string.h>

#define MIN_BUILTINS_BYTES (512 << 10)
#define V8_SYMBOL "v8dbg_SmiTag"

bool v8_is_builtins(const struct image *image, struct reader gap)
{
	if (image->machine.is_arm64 || gap.left < MIN_BUILTINS_BYTES)
		return false;

	struct reader names = image_section(image, ".dynstr");

	return names.left && memmem(names.next, names.left, V8_SYMBOL, sizeof(V8_SYMBOL));
}
