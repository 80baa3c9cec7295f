/* The samples that a source makes at each cut, until the slice of that cut has its symbols. */
#pragma once

#include "exporter/sources/source.h"

/* Takes over the samples. */
void pending_push(GQueue *pending, const struct cut *cut, GArray *samples);
/* Gives the digest those of its cut. A queue serves one type. */
void pending_digest(GQueue *pending, const struct digest *digest);
void pending_clear(GQueue *pending);
