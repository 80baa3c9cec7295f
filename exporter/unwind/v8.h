/* Recognises V8's builtins, which have no call frame information. */
#pragma once

#include "exporter/unwind/image.h"

/* `gap` is a range of code that no table of the file describes. */
bool v8_is_builtins(const struct image *image, struct reader gap);
