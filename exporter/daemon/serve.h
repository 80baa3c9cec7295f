#pragma once

#include "exporter/daemon/setup.h"

/* Runs the daemon until SIGTERM or SIGINT, and returns the exit status. */
int serve_main(struct setup *setup);
