#pragma once

#include "exporter/recorder/sink.h"

/*
 * Its state is a `struct history`. It passes each window on once queries will find it even after a
 * crash, or at once if there is no disk to write it to.
 */
extern const struct sink store_sink;
