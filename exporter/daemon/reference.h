/* Prints the help and the reference from the descriptors of the flags and the metrics. */
#pragma once

#include "exporter/daemon/setup.h"

/* The flags and the collectors, for --help. */
void reference_print_help(const struct setup *setup);

/* `cpulens reference flags|metrics|routes`: Markdown, for `make docs` and the tests. */
int reference_main(char **arguments);
