#pragma once

#include "exporter/daemon/setup.h"

/*
 * `cpulens doctor`: tries each collector once, without a port or the store. The exit status is 1 if
 * something fails, and 0 if all either works or cannot be had on this host.
 */
int doctor_main(struct setup *setup);
