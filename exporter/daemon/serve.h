#pragma once

#include "exporter/daemon/setup.h"

/* Runs the daemon until SIGTERM or SIGINT, and returns the exit status. */
int serve_main(struct setup *setup);

/* Prints the routes that the daemon serves, and which of them are open, as Markdown. */
void serve_print_routes(void);
