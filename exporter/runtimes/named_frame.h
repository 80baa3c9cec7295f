/* Reads the records of bpf/runtimes/named_frame.h. Each result is UTF-8, and is to be freed. */
#pragma once

#include "bpf/runtimes/named_frame.h"

/* Returns SCOPE::FUNCTION, or `otherwise` for code that is in no function. */
char *named_frame_function(const struct record_named *record, const char *otherwise);

/* Returns "" if it is unknown. */
char *named_frame_file(const struct record_named *record);
