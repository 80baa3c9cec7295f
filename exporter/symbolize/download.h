/* Fetches a debug file from debuginfod. This process uses the network, so it parses no files. */
#pragma once

#include "exporter/worker/method.h"

#define DOWNLOAD_MAX_BYTES (1 << 30)
#define DOWNLOAD_MAX_SECONDS 120

/*
 * The reply carries the file, unless no server has it. The file has no name left on disk. A hangup
 * ends the download within about a second.
 */
extern const struct worker_method download_method;
