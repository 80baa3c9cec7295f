/* The lists in the Accept and Accept-Encoding headers. */
#pragma once

#include <stdbool.h>

#include "exporter/formats/metrics/exposition.h"

/* Both take NULL for a header that was not sent. */

/* The format that the client prefers, or text if it accepts none of ours. */
enum exposition_format accept_exposition(const char *header);
bool accept_gzip(const char *header);
