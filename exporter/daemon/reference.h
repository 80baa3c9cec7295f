/* What the flag table and the families' descriptors say of themselves. */
#pragma once

/* The flags and the collectors, for --help. */
void reference_print_help(void);

/* `cpulens reference flags|metrics|routes`: Markdown, for `make docs` and the tests. */
int reference_main(char **arguments);
