#pragma once

#include "exporter/formats/notes.h"

/* pprof's protobuf, before gzip. It stops short once it is past FORMAT_MAX_BYTES. */
GString *pprof_encode(const struct profile_answer *answer);
